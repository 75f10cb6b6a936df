// The page is whole without this. It adds search and paging, and opens what a link points into.
const PAGE = 100;
document.documentElement.classList.add("scripted");

addEventListener("DOMContentLoaded", () => {
  const form = document.querySelector(".filters");
  const rows = [...document.querySelectorAll(".cases tbody tr")];
  const status = document.querySelector(".paging [role=status]");
  const more = document.querySelector(".paging button");
  let texts;
  let most = PAGE;

  function filter() {
    if (!form) return;
    const { words, result, risk } = form.elements;
    const wanted = words.value.toLowerCase().split(/\s+/).filter(Boolean);
    const classes = [result.value, risk.value].filter(Boolean);
    if (wanted.length) texts ??= rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
    let matches = 0;
    rows.forEach((row, index) => {
      const match = classes.every((name) => row.classList.contains(name)) && wanted.every((word) => texts[index].includes(word));
      row.classList.toggle("shown", match && ++matches <= most);
    });
    const shown = Math.min(matches, most).toLocaleString("en");
    status.textContent = matches ? `Showing ${shown} of ${matches.toLocaleString("en")}` : "No case matches.";
    more.hidden = matches <= most;
  }

  function reveal(hash) {
    const target = document.getElementById(hash.slice(1));
    if (!target) return;
    for (let box = target.closest("details"); box; box = box.parentElement.closest("details")) box.open = true;
    target.scrollIntoView();
  }

  form?.addEventListener("input", () => { most = PAGE; filter(); });
  form?.addEventListener("submit", (event) => event.preventDefault());
  more?.addEventListener("click", () => { most += 5 * PAGE; filter(); });
  addEventListener("hashchange", () => reveal(location.hash));
  addEventListener("click", (event) => reveal(event.target.closest("a[href^='#']")?.hash ?? ""));
  filter();
  reveal(location.hash);
});
