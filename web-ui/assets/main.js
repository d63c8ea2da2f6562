// The entry point. Pages can be read without scripts, which add keyboard
// navigation, live updates and actions.
import { find, findRequired, localise, on, toast } from "./dom.js";
import "./forms.js";
import "./importing.js";
import { showHelp } from "./keys.js";
import "./panes.js";
import "./pickers.js";
import "./timeline.js";
import "./tips.js";

function switchTheme() {
  const theme = isDarkTheme() ? "light" : "dark";
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("theme", theme);
}

/** @returns {boolean} */
function isDarkTheme() {
  const chosenTheme = document.documentElement.dataset.theme;
  if (chosenTheme) {
    return chosenTheme === "dark";
  }
  return matchMedia("(prefers-color-scheme: dark)").matches;
}

/** @param {HTMLElement} button The button that follows the text. */
async function copyText(button) {
  const code = button.previousElementSibling ?? button;
  try {
    await navigator.clipboard.writeText(code.textContent);
    toast("Copied.");
  } catch {
    // Browsers offer the clipboard only to secure pages. Selecting the text
    // lets the reader copy it by hand.
    getSelection()?.selectAllChildren(code);
  }
}

localise(document);
find("[data-reveal]")?.scrollIntoView({ block: "nearest" });

const signOut = findRequired("#sign-out");
signOut.hidden = !document.cookie.includes("backtrail_signed_in=");
// Drafts hold text from traces.
signOut.addEventListener("submit", () => sessionStorage.clear());

on("click", "[data-help]", showHelp);
on("click", "[data-theme-switch]", switchTheme);
on("click", "[data-copy]", copyText);
