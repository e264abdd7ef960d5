// Sets up the three tables and the flame view, and links them to each other.

function toneOf(row) {
  if (row.status === "improved") return "better";
  return row.status === "regressed" ? "worse" : "muted";
}

function timeColumn(label, key, style = "number") {
  return { label, key, style, cell: (row) => duration(row[key]) };
}

/** Return the columns of a row's time, with the baseline's and the change if the run was compared. */
function timeColumns() {
  if (!data.compared) return [timeColumn("This run", "after")];
  return [
    timeColumn("Baseline", "before", "number wide"),
    timeColumn("This run", "after"),
    { label: "Change", key: "added", style: "number estimate", cell: changeOf, tone: toneOf },
  ];
}

const sortedBy = kernels.some((kernel) => kernel.status === "regressed") ? "added" : "after";
const joined = (...parts) => parts.filter(Boolean).join(" · ");

const flame = new Flame((node) => {
  const table = node.isTest ? testTable : kernelTable;
  table.reveal(node.row.name, (row) => row === node.row);
});

new Table("functions", {
  rows: functions,
  sortedBy,
  columns: [
    {
      label: "Function", key: "name", style: "name",
      below: (row) => [joined(row.compiler, statusOf(row)), row.advice && "advice: " + row.advice],
    },
    { label: "Signatures", key: "signatures", style: "number wide" },
    { label: "In helpers", key: "helpers", style: "number wide", cell: (row) => duration(row.helpers || null) },
    ...timeColumns(),
  ],
  searched: (row) => joined(row.name, row.compiler, statusOf(row), row.advice && "advice"),
  canChoose: () => true,
  choose: (row) => kernelTable.reveal(row.name, (kernel) => kernel.owner === row),
});

const kernelTable = new Table("kernels", {
  rows: kernels,
  sortedBy,
  columns: [
    {
      label: "Name", key: "name", style: "name",
      below: (row) => [joined(row.signature, row.compiler, row.place), stateOf(row)],
    },
    { label: "Times", key: "compilations", style: "number wide" },
    ...timeColumns(),
  ],
  searched: (row) => joined(row.name, row.signature, row.compiler, row.place, stateOf(row)),
  canChoose: (row) => row.node,
  choose: (row) => flame.reveal(row.node),
});

const testTable = new Table("tests", {
  rows: tests,
  sortedBy: "after",
  columns: [
    { label: "Test", key: "name", style: "name" },
    timeColumn("Time", "after"),
    timeColumn("Wall clock", "wall"),
    { label: "Compilations", key: "compilations", style: "number wide" },
    { label: "Cache hits", key: "hits", style: "number wide" },
    { label: "Outcome", key: "outcome", style: "wide" },
  ],
  searched: (row) => joined(row.name, row.outcome),
  canChoose: (row) => row.node,
  choose: (row) => flame.reveal(row.node),
});
