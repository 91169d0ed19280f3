// The tabs that page through something: tables, conflicts, schema changes and the log.

import { call } from './api.js';
import { h } from './dom.js';
import * as format from './format.js';
import { jobState } from './results.js';
import { badge, card, code, empty, loaded, notice, progress, table, textInput } from './widgets.js';

/** @typedef {import('./subject.js').Subject} Subject */
/** @typedef {import('./subject.js').Tab} Tab */

const TYPING_MS = 300;
const SCHEMA_CHANGE = 'schema change: ';

/**
 * @template Item
 * @param {Subject} subject
 * @param {{route: string, limit: number, nothing: string, contains?: string, filter?: boolean}} what
 * @param {(items: Item[]) => Content} view
 * @returns {() => Content}
 */
function paged({ screen, path }, { route, limit, nothing, contains = '', filter = false }, view) {
  let offset = 0;
  let typing = 0;
  const page = screen.watch(2, () => /** @type {Promise<Page<Item>>} */ (
    call('GET', `${path}/${route}?limit=${limit}&offset=${offset}&contains=${encodeURIComponent(contains)}`)));
  const turn = (/** @type {string} */ label, /** @type {number | null} */ to) => h('button', {
    'type': 'button',
    'aria-disabled': String(to === null),
    'onclick': () => { offset = to === null ? offset : to; page.refresh(); },
  }, label);
  const search = screen.input(value => {
    contains = value;
    offset = 0;
    clearTimeout(typing);
    typing = setTimeout(page.refresh, TYPING_MS);
  });

  return () => [
    filter && textInput('filter', contains, search, { 'type': 'search', 'placeholder': 'Filter', 'aria-label': 'Filter' }),
    loaded(page, ({ items, next_offset: next }) => [
      h('div.stack', items.length > 0 ? view(items) : empty(filter && contains !== '' ? 'Nothing matches.' : nothing)),
      (offset > 0 || next !== null) && h('div.actions', turn('Previous', offset > 0 ? offset - limit : null), turn('Next', next)),
    ]),
  ];
}

/**
 * @param {Subject} subject
 * @returns {Tab}
 */
export function tablesTab(subject) {
  const resync = subject.lastJob(job => job.verb === 'resync');
  /** @type {Map<string, {at: number, done: number}>} */
  const firstSeen = new Map();

  /**
   * The time left goes by the rate at which this page has seen the table grow.
   * @param {Table} one
   */
  function tableProgress(one) {
    const [done, total] = [one.bytes_copied || 0, one.bytes_total || 0];
    const first = firstSeen.get(format.pattern(one)) || { at: Date.now(), done };
    const left = (total - done) / (done - first.done) * (Date.now() - first.at) / 1000;

    if (done > 0) firstSeen.set(format.pattern(one), first);
    return progress(done, total, left > 0 && Number.isFinite(left) ? `${format.duration(Math.ceil(left))} left` : '');
  }

  /** @param {Table} one */
  function row(one) {
    const name = `${one.schema}.${one.table}`;

    if (one.status !== 'copying') firstSeen.delete(format.pattern(one));
    return [
      [name, one.unkeyed && h('div.muted', 'It has no key, and is copied again after updates.')],
      [badge(one.status === 'ready' ? 'good' : 'busy', one.status), one.status === 'copying' && tableProgress(one)],
      format.count(one.rows_copied),
      format.size(one.bytes_copied),
      subject.jobButton('Copy again', 'resync', { tables: [format.pattern(one)] },
        { look: 'small', name: `Copy ${name} again`, question: `Replace the target's rows of ${name} with the source's?` }),
    ];
  }

  const list = paged(subject, { route: 'tables', limit: 100, nothing: 'It has no tables yet.', filter: true },
    (/** @type {Table[]} */ items) => h('div.card.flush',
      table(['Table', 'Status', '#Rows copied', '#Size of the copy', '#'], items.map(row))));

  return () => [resync.value && jobState(resync.value, 'Copying again', subject.cancelButton(resync.value)), list()];
}

/**
 * @param {Row | null} row
 * @param {string} column
 * @param {boolean} differs
 */
function valueOf(row, column, differs) {
  if (!row || !Object.keys(row).includes(column)) return h('span.muted', row ? 'not sent' : 'no row');
  return h(differs ? 'mark' : 'code', row[column] === null ? h('em', 'NULL') : row[column]);
}

/** @param {Conflict} one */
function conflictView(one) {
  const source = one.new_row || one.old_row || one.key;
  const target = one.target_row;
  const columns = Object.keys({ ...source, ...target });
  const differs = (/** @type {string} */ column) =>
    source !== null && target !== null && column in source && column in target && source[column] !== target[column];

  return h('article.card', { id: `conflict-${one.id}` },
    h('div.row', h('div', badge('warn', one.conflict), ' ', one.table_name && h('strong', `${one.schema_name}.${one.table_name}`),
      ' ', h('code', format.values(one.key))), h('span.muted', `${one.resolution} at ${format.time(one.time)}, LSN ${one.lsn}`)),
    one.message ? h('p.detail', one.message) : null,
    columns.length > 0 && h('div.sides', table(['Column', `Source's ${one.op}`, "Target's row"],
      columns.map(column => [column, valueOf(source, column, differs(column)), valueOf(target, column, differs(column))]))));
}

/**
 * @param {Subject} subject
 * @returns {Tab}
 */
export function conflictsTab(subject) {
  return paged(subject, { route: 'conflicts', limit: 20, nothing: 'The conflict log is empty.' },
    (/** @type {Conflict[]} */ items) => items.map(conflictView));
}

/**
 * @param {Subject} subject
 * @param {Job} job
 */
function schemaDiffResult(subject, job) {
  if (!job.result || !job.result.statements) return jobState(job, 'Comparing the schemas');
  const { statements } = job.result;
  const due = statements.filter(({ kind }) => kind === 'due').map(({ text }) => `${text};`);
  const question = 'This also drops the tables, columns and other objects that only the target has, with their rows. Go on?';

  if (job.options.apply) return job.error ? jobState(job, '') : notice('good', `The DDL was run at ${format.time(job.ended)}.`);
  return [
    due.length === 0 ? notice('good', `The target lacked nothing at ${format.time(job.ended)}.`) : [code(due.join('\n'), 'the DDL'),
      h('div.actions', subject.jobButton('Run it on the target', 'schema-diff', { apply: true }, { look: 'primary' }))],
    statements.filter(({ kind }) => kind !== 'due').map(({ kind, text }) => h('p', badge('idle', kind), ' ', h('code', text))),
    statements.some(({ kind }) => kind === 'surplus') && h('div.actions',
      subject.jobButton('Run it, and drop the surplus', 'schema-diff', { apply: true, drop: true }, { look: 'danger', question })),
  ];
}

/**
 * @param {Subject} subject
 * @returns {Tab}
 */
export function schemaTab(subject) {
  const diff = subject.lastJob(job => job.verb === 'schema-diff');
  const list = paged(subject, { route: 'log', limit: 50, contains: `"${SCHEMA_CHANGE}`, nothing: 'The log has no schema changes.' },
    (/** @type {LogEntry[]} */ items) => table(['Time', 'Statement'],
      items.map(({ time, message }) => [format.time(time), h('code', message.replace(SCHEMA_CHANGE, ''))])));

  return () => [
    card('Schema changes that were run on the target', h('div.entries', list())),
    card('What the target lacks', h('div.actions', subject.jobButton('Compare the schemas', 'schema-diff', {})),
      diff.value && schemaDiffResult(subject, diff.value)),
  ];
}

/** @param {LogEntry} entry */
function logRow({ time, level, message, detail, hint }) {
  return [format.time(time), [
    (level === 'error' || level === 'warning') && [badge(level === 'error' ? 'bad' : 'warn', level), ' '],
    message, [detail, hint].map(text => text ? h('p.detail', text) : null)]];
}

/**
 * @param {Subject} subject
 * @returns {Tab}
 */
export function logTab(subject) {
  return paged(subject, { route: 'log', limit: 100, nothing: 'The log is empty.', filter: true },
    (/** @type {LogEntry[]} */ items) => h('div.card.flush.entries', table(['Time', 'Message'], items.map(logRow))));
}
