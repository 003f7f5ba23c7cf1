"""Readers that turn ELF files and fatbins into facts."""
