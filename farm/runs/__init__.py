"""One whole run: resolve, plan, execute, report."""
