// The list of columns: its search box, its "Open all" button, and links to its items.

const columnList = document.getElementById("columns");
const columns = [...document.querySelectorAll(".column")];
const searchInput = document.getElementById("search");
const toggleButton = document.getElementById("toggle");
const emptyMessage = document.getElementById("empty-message");

function getVisibleColumns() {
  return columns.filter((column) => !column.hidden);
}

function areAllOpen() {
  const visibleColumns = getVisibleColumns();
  return visibleColumns.length > 0 && visibleColumns.every((column) => column.open);
}

function updateToggleLabel() {
  toggleButton.textContent = areAllOpen() ? "Close all" : "Open all";
}

function filterColumns() {
  const query = searchInput.value.trim().toLowerCase();
  for (const column of columns) {
    const name = column.querySelector("h2").textContent;
    column.hidden = !name.toLowerCase().includes(query);
  }
  emptyMessage.hidden = getVisibleColumns().length > 0;
  updateToggleLabel();
}

function openLinkedColumn(hash) {
  const column = columns.find(({ id }) => `#${id}` === hash);
  if (!column) return;
  if (column.hidden) {
    searchInput.value = "";
    filterColumns();
  }
  column.open = true;
  column.scrollIntoView();
  column.querySelector("summary").focus({ preventScroll: true });
}

// Each history entry stores its search, so navigating back restores the input and the list.
function restoreHistoryState() {
  searchInput.value = history.state?.search ?? "";
  filterColumns();
  if (!searchInput.value) openLinkedColumn(location.hash);
}

searchInput.addEventListener("input", () => {
  filterColumns();
  const listTop = columnList.getBoundingClientRect().top;
  if (listTop < 0) scrollBy(0, listTop);
  history.replaceState({ search: searchInput.value }, "");
});

toggleButton.addEventListener("click", () => {
  const shouldOpen = !areAllOpen();
  for (const column of getVisibleColumns()) column.open = shouldOpen;
});

// "Open all" fires an event for each column, so the label is updated once per frame.
let animationFrameId;
for (const column of columns) {
  column.addEventListener("toggle", () => {
    cancelAnimationFrame(animationFrameId);
    animationFrameId = requestAnimationFrame(updateToggleLabel);
  });
}

// A second click on the same link does not change the URL, so navigation events would miss it.
addEventListener("click", ({ target }) => openLinkedColumn(target.closest("a")?.hash));

addEventListener("popstate", restoreHistoryState);
restoreHistoryState();
