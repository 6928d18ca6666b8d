// Lets the reader strike points. Every sentence and status comes from the table in `data-strikes`,
// which is indexed by a mask with the bit n - 1 for the point numbered n.
(() => {
  const getBit = number => 1 << (number - 1);

  function enableStrikes(diagram) {
    const { outcomes, indexByMask } = JSON.parse(diagram.dataset.strikes);
    const labelByStatus = JSON.parse(diagram.dataset.labels);
    const points = [...diagram.querySelectorAll("li[data-number]")].map(element => ({
      element,
      bit: getBit(element.dataset.number),
      side: element.closest("section").dataset.side,
      originalStatus: element.dataset.status,
      checkbox: element.querySelector("input"),
    }));
    const hasOutcome = mask => mask === 0 || mask in indexByMask;
    let struckMask = 0;

    function showOutcome(mask) {
      struckMask = mask;
      const [sentence, statusBySide] = mask ? outcomes[indexByMask[mask]] : ["", null];
      diagram.classList.toggle("contested", mask !== 0);
      diagram.querySelector("[role=status]").textContent = sentence;
      for (const { element, bit, side, originalStatus, checkbox } of points) {
        const status = mask & bit ? "struck" : (statusBySide?.[side] ?? originalStatus);
        element.dataset.status = status;
        element.querySelector(".status").textContent = labelByStatus[status];
        checkbox.checked = status === "struck";
        checkbox.disabled = !hasOutcome(mask ^ bit);
      }
      for (const attack of diagram.querySelectorAll(".attack")) {
        const attackers = attack.dataset.attackers.split(" ").filter(Boolean);
        attack.classList.toggle("inactive", attackers.some(number => mask & getBit(number)));
      }
      diagram.querySelector(".limit").hidden = !points.some(point => point.checkbox.disabled);
    }

    for (const { bit, checkbox } of points) {
      checkbox.addEventListener("change", () => showOutcome(struckMask ^ bit));
    }
    for (const button of diagram.querySelectorAll("button[data-mask]")) {
      button.addEventListener("click", () => showOutcome(Number(button.dataset.mask)));
    }
    diagram.classList.add("interactive");
  }

  function enableNewDiagrams() {
    document.querySelectorAll(".argument[data-strikes]:not(.interactive)").forEach(enableStrikes);
  }

  enableNewDiagrams();
  document.addEventListener("xc-update", enableNewDiagrams);
})();
