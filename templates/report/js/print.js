// Printing. The browser waits for no promise, and lays out its pages only after the scripts have run.
// So the page takes the paper's width and colours first (see print.css), and is drawn there and then.

const beforePrinting = [];
const isPrinting = () => document.documentElement.classList.contains("printing");

function startPrinting() {
  let opened = [];
  const setPrinting = (printing) => {
    document.documentElement.classList.toggle("printing", printing);
    for (const details of opened) details.open = printing;
    applyView({});
    for (const check of widthChecks) check();
  };
  addEventListener("beforeprint", () => {
    opened = all("details:not([open]):is(.pool, .comparison *, :has(> summary .badge:is(.failed, .timeout)))");
    setPrinting(true);
    for (const draw of beforePrinting) draw();
    // A table that would scroll sideways is made smaller instead.
    for (const table of all(".scroll > table")) {
      table.style.setProperty("--fit", Math.min(1, table.parentElement.clientWidth / table.offsetWidth || 1));
    }
  });
  addEventListener("afterprint", () => {
    for (const table of all(".scroll > table")) table.style.removeProperty("--fit");
    setPrinting(false);
  });
}
