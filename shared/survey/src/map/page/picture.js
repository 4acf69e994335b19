// The atlas as the page holds it, and the picture of a pool.

/**
 * @typedef {"conflict" | "used" | "reserved" | "resting" | "free" | "excluded"} State
 * @typedef {Span & {state: State}} Run
 * @typedef {{range: string, owner: string, manager?: string, conflict?: boolean, parents?: string[],
 *   delegate?: string, used?: string, orphaned?: boolean}} RawHolder
 * @typedef {Span & RawHolder} Holder
 * @typedef {{name: string, manager: string, family: string, reserved: boolean, description: string,
 *   delegated?: boolean, ranges: string[], usage: Record<string, string>,
 *   runs: [string, State][]}} RawPool
 * @typedef {{name: string, pools: RawPool[], claims: RawHolder[], residents: RawHolder[]}} RawSpace
 * @typedef {{name: string, pools: Pool[], claims: Holder[], residents: Holder[]}} Space
 * @typedef {{id: string, raw: RawPool, space: Space, ranges: Span[], runs: Run[]}} Pool
 */

/** @type {State[]} */
const STATES = ["conflict", "used", "reserved", "resting", "excluded", "free"];
/** A picture has at most 2 to this power cells. */
const CELL_BITS = 8;
/** The share of its cell that anything gets, however small it is. */
const LEAST_SHARE = 0.4;

/** @param {string} text A range that `kubectl cadastre` wrote. */
function known(text) {
  const span = parseSpan(text);
  if (!span) throw new Error(`${text} is no range`);
  return span;
}

/** @type {(raw: RawSpace, at: number) => Space} */
function loadSpace(raw, at) {
  const holder = (/** @type {RawHolder} */ it) => Object.assign(it, known(it.range));
  /** @type {Space} */
  const space = {
    name: raw.name,
    pools: [],
    claims: raw.claims.map(holder),
    residents: raw.residents.map(holder),
  };
  space.pools = raw.pools.map((pool, index) => ({
    id: `${at}.${index}`,
    raw: pool,
    space,
    ranges: pool.ranges.map(known),
    runs: pool.runs.map(([range, state]) => ({ ...known(range), state })),
  }));
  return space;
}

/**
 * The only way in which the page makes elements: strings become text, and never markup.
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** @type {(pool: Pool, view: Span) => string} */
const linkTo = (pool, view) => `#${new URLSearchParams({ pool: pool.id, at: formatSpan(view) })}`;

/**
 * @template {Span} T
 * @param {T[]} spans
 * @param {Span} view
 */
const within = (spans, view) => spans.filter((span) => overlaps(span, view));

/**
 * The claims at a pool's own level: neither the parents of a delegated pool, nor others' children.
 * @param {Pool} pool
 * @param {Span} view
 */
const claimsOf = ({ raw, space }, view) =>
  within(space.claims, view).filter((claim) =>
    raw.delegated ? claim.manager === raw.manager : !claim.parents,
  );

/**
 * What there is to draw in `view`. Inside one claim, that is who lives there, such as a Node's Pods.
 * @param {Pool} pool
 * @param {Span} view
 * @returns {{runs: Run[], holders: Holder[]}}
 */
function contents(pool, view) {
  const claims = claimsOf(pool, view);
  const inOne = claims.some((claim) => sizeOf(clip(claim, view)) === sizeOf(view));
  const residents = inOne ? within(pool.space.residents, view) : [];
  if (residents.length === 0) return { runs: within(pool.runs, view), holders: claims };
  /** @type {Run[]} */
  const runs = [];
  let next = view.low;
  for (const { width, low, high } of residents) {
    const last = runs.at(-1);
    if (last && low < next) {
      last.state = "conflict";
      continue;
    }
    if (low > next) runs.push({ width, low: next, high: low - 1n, state: "free" });
    runs.push({ width, low, high, state: "used" });
    next = high + 1n;
  }
  if (next <= view.high) runs.push({ ...view, low: next, state: "free" });
  return { runs, holders: residents };
}

/**
 * `view`, or the part of it that has its claims if they would be lost in the whole, as in IPv6.
 * @type {(pool: Pool, view: Span) => Span}
 */
function focus(pool, view) {
  const busy = within(pool.runs, view).filter((run) => /used|conflict|resting/.test(run.state));
  if (busy.length === 0) return view;
  const tight = lengthOf(around(busy.map((run) => clip(run, view))));
  const grain = grainOf(claimsOf(pool, view), tight);
  const length = Math.min(tight, grain - CELL_BITS);
  const low = busy[0] ? clip(busy[0], view).low : view.low;
  return length > lengthOf(view) ? prefix(view.width, low, length) : view;
}

/**
 * The prefix length of the smallest of `spans`, or else `least`.
 * @type {(spans: Span[], least: number) => number}
 */
function grainOf(spans, least) {
  const length = (/** @type {Span} */ it) => it.width + 1 - sizeOf(it).toString(2).length;
  return spans.reduce((most, span) => Math.max(most, length(span)), least);
}

/**
 * Sorts spans into the cells that they touch.
 * @template {Span} T
 * @param {T[]} spans
 * @param {Span} view
 * @param {number} bits
 */
function byCell(spans, view, bits) {
  const shift = BigInt(view.width - lengthOf(view) - bits);
  const cells = Array.from({ length: 2 ** bits }, () => /** @type {T[]} */ ([]));
  for (const span of spans) {
    const { low, high } = clip(span, view);
    const last = Number((high - view.low) >> shift);
    for (let at = Number((low - view.low) >> shift); at <= last; at++) cells[at]?.push(span);
  }
  return cells;
}

/** @type {(pool: Pool, span: Span, runs: Run[], holders: Holder[]) => HTMLElement} */
function cell(pool, span, runs, holders) {
  if (runs.length === 0) return element("span", { class: "cell" });
  const parts = STATES.flatMap((state) => {
    const own = runs.filter((run) => run.state === state);
    const size = own.reduce((sum, run) => sum + sizeOf(clip(run, span)), 0n);
    const share = Math.max(Number(size) / Number(sizeOf(span)), state === "free" ? 0 : LEAST_SHARE);
    return size > 0n ? [{ state, share }] : [];
  });
  const total = parts.reduce((sum, part) => sum + part.share, 0);
  const names = holders.slice(0, 3).map((holder) => holder.owner);
  if (holders.length > 3) names.push(`and ${formatCount(holders.length - 3)} more`);
  const title = [`${formatSpan(span)}: ${parts.map((it) => it.state).join(", ")}`, ...names];
  return element(
    "a",
    { class: "cell", title: title.join("\n"), href: linkTo(pool, focus(pool, span)) },
    ...parts.map((it) => element("i", { class: it.state, style: `flex: ${it.share / total}` })),
  );
}

/**
 * A prefix as a grid, read like a page: each cell is an equal part, and a link to that part.
 * @type {(pool: Pool, view: Span) => HTMLElement}
 */
function picture(pool, view) {
  const { runs, holders } = contents(pool, view);
  const length = lengthOf(view);
  const grain = grainOf([...holders, ...runs], holders.length > 0 ? length : length + 4);
  const bits = Math.min(grain, length + CELL_BITS, view.width) - length;
  const [runsIn, holdersIn] = [byCell(runs, view, bits), byCell(holders, view, bits)];
  const step = sizeOf(view) >> BigInt(bits);
  const cells = runsIn.map((own, at) => {
    const span = prefix(view.width, view.low + BigInt(at) * step, length + bits);
    // Only what is in this cell matters to its link, which saves going through the whole space.
    const near = { ...pool, space: { ...pool.space, claims: holdersIn[at] ?? [] }, runs: own };
    return cell(near, span, own, holdersIn[at] ?? []);
  });
  const style = `grid-template-columns: repeat(${2 ** Math.ceil(bits / 2)}, 1fr)`;
  const each = length + bits === view.width ? "one address" : `a /${length + bits}`;
  return element(
    "div",
    {},
    element("div", { class: "picture", style }, ...cells),
    element("p", { class: "faint" }, `${formatSpan(view)} · a cell is ${each}`),
  );
}
