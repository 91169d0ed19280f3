// What jobs have found.

import { h } from './dom.js';
import * as format from './format.js';
import { badge, code, notice, problemBox, table } from './widgets.js';

const ROWS_SHOWN = 100;
/** @type {Record<string, string>} */
const KINDS = { missing: 'missing on the target', extra: 'only on the target', changed: 'differs' };

/**
 * A job that is under way, or has failed.
 * @param {Job} job
 * @param {string} doing
 * @param {Content} [cancel]
 */
export function jobState(job, doing, cancel) {
  if (job.state !== 'running') return problemBox(job.error);
  return notice('busy', `${doing}…`, job.log.length > 0 && h('p.detail', job.log[0].message), cancel && h('div.actions', cancel));
}

/** @param {Finding} finding */
function findingView({ severity, message, detail, fix }) {
  return h('div.finding',
    h('div', badge(severity === 'problem' ? 'bad' : 'warn', severity), ' ', h('strong', format.sentence(message))),
    detail.length > 0 && h('p.detail', detail.join('\n')),
    fix.length > 0 && code(fix.map(line => line.endsWith(';') ? line : format.advice(line)).join('\n'), 'the fix'));
}

/** @param {Job} job */
export function checkResult(job) {
  const findings = job.result && job.result.findings;
  if (!findings) return jobState(job, 'Checking both databases');
  const problems = findings.filter(finding => finding.severity === 'problem');
  const warnings = findings.filter(finding => finding.severity !== 'problem');
  const when = h('p', `This check is of ${format.time(job.started)}. Check again after any change of the config.`);

  return [
    job.state === 'succeeded' ? notice('good', 'Nothing stands in the way.', when) : problems.length === 0 ? problemBox(job.error)
      : notice('bad', `${format.counted(problems.length, 'problem')} must be fixed first.`, when),
    [...problems, ...warnings].map(findingView),
  ];
}

/** @param {ComparedTable} one */
function differingTable(one) {
  const shown = one.differences.slice(0, ROWS_SHOWN);

  return h('div.finding',
    h('div', one.repaired ? badge('good', 'repaired') : badge('bad', 'differs'), ' ', h('strong', `${one.schema}.${one.table}`)),
    h('p.muted', one.problem
      || `${format.count(one.missing)} missing, ${format.count(one.extra)} extra, ${format.count(one.changed)} changed`),
    shown.length > 0 && table(['Row', 'Finding'], shown.map(({ kind, key, row, count }) =>
      [h('code', format.values(key || row)), `${KINDS[kind] || kind}${count > 1 ? `, ${count} times` : ''}`])),
    one.differences.length > shown.length && h('p.muted', `These are the first ${shown.length}.`));
}

/** @param {Result | null | undefined} result */
export function differingTables(result) {
  return (result && result.tables || []).filter(one => !one.equal || one.repaired).map(differingTable);
}

/** @param {Result | null} result */
export function catalogDifferences(result) {
  return (result && result.schema || []).map(({ message, sql }) =>
    h('div.finding', h('div', badge('warn', 'catalog'), ' ', message.replace(`: ${sql}`, '')), sql ? code(sql, 'the SQL') : null));
}

/**
 * @param {Job} job
 * @param {Content} cancel
 */
export function verifyResult(job, cancel) {
  const { tables = [], rows = 0, repaired_rows: repaired = 0 } = /** @type {Result} */ (job.result || {});

  return [
    job.state !== 'succeeded' ? jobState(job, job.options.repair ? 'Repairing' : 'Comparing all rows', cancel) : notice('good',
      repaired > 0 ? `Repaired ${format.counted(repaired, 'row')}.` : 'Both sides are equal.',
      h('p', `${format.counted(tables.length, 'table')} and ${format.counted(rows, 'row')}, at ${format.time(job.ended)}.`)),
    differingTables(job.result),
    catalogDifferences(job.result),
  ];
}
