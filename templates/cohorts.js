// Compares any two cohorts. The page contains only their means, and no individual rows.
{
  const MAX_FEATURES = 10;
  const section = document.getElementById("cohorts");
  const { facts: features, decimals, log: isLogScale, list: cohorts } = JSON.parse(section.dataset.cohorts);
  const selects = [...section.querySelectorAll("select")];

  const formatEffect = effect => {
    const digits = isLogScale ? decimals - 2 : decimals;
    const value = isLogScale ? 100 * Math.expm1(effect) : effect;
    const text = value.toLocaleString("en", {
      minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "exceptZero",
    });
    return isLogScale ? `${text}%` : text;
  };
  const formatRowCount = cohort => `${cohort.rows.toLocaleString("en")} rows`;

  // Returns the features with the largest gaps, followed by the sum of the others.
  const compareCohorts = (first, second) => {
    const records = features.map((name, index) => ({ name, first: first.effects[index], second: second.effects[index] }));
    const getMagnitude = record => Math.abs(record.first - record.second);
    records.sort((left, right) => getMagnitude(right) - getMagnitude(left));
    const remainder = records.splice(MAX_FEATURES);
    const sumRemainder = key => remainder.reduce((sum, record) => sum + record[key], 0);
    if (remainder.length) records.push({ name: "All other facts", first: sumRemainder("first"), second: sumRemainder("second") });
    return records;
  };

  const renderComparison = () => {
    const [first, second] = selects.map(select => cohorts[select.selectedIndex]);
    const status = section.querySelector("[role=status]");
    status.textContent = `The ${status.dataset.score} is ${first.score} in the first (${formatRowCount(first)}), and ${second.score} in the second (${formatRowCount(second)}).`;
    const body = section.querySelector("tbody");
    body.replaceChildren();
    for (const record of compareCohorts(first, second)) {
      const row = body.insertRow();
      row.insertCell().textContent = record.name;
      for (const effect of [record.first, record.second, record.first - record.second]) {
        Object.assign(row.insertCell(), { className: "number", textContent: formatEffect(effect) });
      }
    }
  };

  if (cohorts.length > 1) {
    selects.forEach((select, selectIndex) => {
      select.append(...cohorts.map((cohort, index) => new Option(cohort.name, index)));
      select.selectedIndex = 1 - selectIndex;
      select.addEventListener("change", renderComparison);
    });
    section.hidden = false;
    renderComparison();
  }
}
