"use strict";
// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLORS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000"];
const LONGEST_TICK = 18;
const splits = JSON.parse(document.body.dataset.splits);
const colorOf = (index) => COLORS[index % COLORS.length];

for (const mark of document.querySelectorAll("[data-split]")) {
  mark.style.background = colorOf(mark.dataset.split);
}

function draw(holder) {
  const { labels, series } = JSON.parse(holder.dataset.chart);
  const canvas = holder.appendChild(document.createElement("canvas"));
  const tick = (index) => {
    const label = labels[index] || '""';
    return label.length > LONGEST_TICK ? `${label.slice(0, LONGEST_TICK - 1)}…` : label;
  };
  new Chart(canvas, {
    type: "bar",
    data: {
      labels,
      datasets: series.map(([label, data]) => ({ label, data, backgroundColor: colorOf(splits.indexOf(label)) })),
    },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      datasets: { bar: { barPercentage: 1, maxBarThickness: 40 } },
      plugins: {
        legend: { display: false },
        tooltip: { callbacks: { label: (item) => `${item.dataset.label}: ${item.raw}%` } },
      },
      scales: {
        x: { grid: { display: false }, ticks: { callback: tick, maxRotation: 30, font: { size: 10 } } },
        y: { ticks: { callback: (value) => `${+value.toFixed(3)}%`, maxTicksLimit: 5, font: { size: 10 } } },
      },
    },
  });
}

function erase(holder) {
  const canvas = holder.firstElementChild;
  if (canvas) {
    Chart.getChart(canvas).destroy();
    canvas.remove();
  }
}

// A chart exists only while its card is near the window: thousands of canvases would take gigabytes.
const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      for (const holder of target.querySelectorAll(".chart")) {
        erase(holder);
        if (isIntersecting) draw(holder);
      }
    }
  },
  { rootMargin: "600px" },
);
const cards = [...document.querySelectorAll("article")];
cards.forEach((card) => watcher.observe(card));

document.getElementById("filter").addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const item of document.querySelectorAll("[data-search]")) {
    const text = item.dataset.search.toLowerCase();
    item.hidden = !words.every((word) => text.includes(word));
  }
  const shown = cards.filter((card) => !card.hidden).length;
  document.getElementById("shown").textContent = words.length ? `${shown} of ${cards.length}` : "";
  document.getElementById("features").scrollIntoView();
});
