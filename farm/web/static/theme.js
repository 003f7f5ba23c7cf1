// Light or dark: the system's choice, until the button is used. Runs before the first paint.
"use strict";
document.documentElement.style.colorScheme = localStorage.getItem("farm-theme") ?? "";

document.addEventListener("click", (event) => {
  if (!event.target.closest("#theme")) return;
  const style = document.documentElement.style;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  style.colorScheme = (style.colorScheme || system) === "dark" ? "light" : "dark";
  if (style.colorScheme === system) localStorage.removeItem("farm-theme");
  else localStorage.setItem("farm-theme", style.colorScheme);
});
