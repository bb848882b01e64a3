// Renders the Vega-Lite specification in each <figure> when it is needed. Sizes are in pixels.

const MIN_PANEL_WIDTH = 64;
const MAX_PANEL_WIDTH = 300;
const NARROW_LAYOUT_WIDTH = 500;
const NARROW_PANEL_SPACING = 8;
const NARROW_STEP_WIDTH = 11;
const CHART_MARGIN = 4;
const RESIZE_DEBOUNCE_MS = 200;

const config = JSON.parse(document.getElementById("config").textContent);
const figures = [...document.querySelectorAll("figure")];
const embedResults = new Map();

async function embedSpec(figure, spec, isNarrow) {
  const legend = isNarrow ? { ...config.legend, columns: 3, titleOrient: "top" } : config.legend;
  const options = { actions: false, renderer: "svg", config: { ...config, legend } };
  embedResults.get(figure)?.finalize();
  const result = await vegaEmbed(figure.lastElementChild, structuredClone(spec), options);
  embedResults.set(figure, result);
}

async function renderChart(figure) {
  observer.unobserve(figure);
  const spec = JSON.parse(figure.firstElementChild.textContent);
  const panels = spec.hconcat ?? [spec];
  const availableWidth = figure.clientWidth;
  const isNarrow = availableWidth < NARROW_LAYOUT_WIDTH;
  if (isNarrow) {
    spec.spacing = NARROW_PANEL_SPACING;
    for (const panel of panels) {
      if (panel.width?.step) panel.width.step = NARROW_STEP_WIDTH;
    }
  }

  // The width of the labels is known only after rendering. So the chart is rendered once to
  // measure it, and again with the remaining width distributed among the panels.
  await embedSpec(figure, spec, isNarrow);
  const renderedWidth = Number(figure.querySelector("svg").getAttribute("width"));
  const resizablePanels = panels.filter((panel) => typeof panel.width === "number");
  const extraWidth = (availableWidth - renderedWidth - CHART_MARGIN) / resizablePanels.length;
  for (const panel of resizablePanels) {
    const maxWidth = Math.max(panel.width, MAX_PANEL_WIDTH);
    panel.width = Math.max(MIN_PANEL_WIDTH, Math.min(panel.width + extraWidth, maxWidth));
  }
  await embedSpec(figure, spec, isNarrow);
}

// A chart is rendered when it nears the viewport, so load time does not grow with the chart count.
const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) renderChart(target);
    }
  },
  { rootMargin: "400px" },
);

function observeFigures() {
  observer.disconnect();
  for (const figure of figures) observer.observe(figure);
}

observeFigures();

// Rendering awaits no timer or request, so it finishes before the browser lays out the pages.
addEventListener("beforeprint", () => {
  for (const figure of figures) {
    const isHidden = figure.closest("details:not([open]), [hidden]");
    if (!embedResults.has(figure) && !isHidden) renderChart(figure);
  }
});

let previousWindowWidth = innerWidth;
let resizeTimeoutId;
addEventListener("resize", () => {
  if (innerWidth === previousWindowWidth) return;
  previousWindowWidth = innerWidth;
  clearTimeout(resizeTimeoutId);
  resizeTimeoutId = setTimeout(observeFigures, RESIZE_DEBOUNCE_MS);
});
