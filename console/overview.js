// A replication's first tab: its figures now, and their charts.

import { call } from './api.js';
import { h } from './dom.js';
import * as format from './format.js';
import { checkResult } from './results.js';
import { card, copyProgress, empty, loaded, notice, problemBox } from './widgets.js';

const GAP_MS = 10000;
const SHORTEST_MS = 60000;

/**
 * The least of 1, 2, 5, 10, 20… that holds the value.
 * @param {number} value
 */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find(step => step * power >= value) || 10);
}

/**
 * Where nothing was measured, the line has a gap.
 * @param {Sample[]} samples the oldest first
 * @param {Exclude<keyof Sample, 'time'>} key
 * @param {(value: number) => string} text
 * @param {number} leastTop
 */
function chart(samples, key, text, leastTop) {
  const points = samples.flatMap(({ time, [key]: value }) => value === null ? [] : [{ at: Date.parse(time), value }]);
  if (points.length < 2) return empty('Nothing has been measured yet.');
  const end = Date.parse(samples[samples.length - 1].time);
  const span = Math.max(end - Date.parse(samples[0].time), SHORTEST_MS);
  const peak = Math.max(...points.map(point => point.value));
  const top = ceiling(Math.max(peak, leastTop));
  /** @type {number[][][]} */
  const runs = [];

  points.forEach(({ at, value }, place) => {
    if (place === 0 || at - points[place - 1].at > GAP_MS) runs.push([]);
    runs[runs.length - 1].push([1000 - 1000 * (end - at) / span, 100 - 100 * value / top]);
  });
  return h('div.chart',
    h('div.scale', h('span', text(top)), h('span', text(top / 2)), h('span', '0')),
    h('svg', { 'viewBox': '0 0 1000 100', 'preserveAspectRatio': 'none', 'role': 'img', 'aria-label': `The peak is ${text(peak)}.` },
      h('path.grid', { d: 'M0,0H1000M0,50H1000M0,100H1000' }),
      h('path.area', { d: runs.map(run => `M${run[0][0]},100L${run.join('L')}V100Z`).join('') }),
      h('path.line', { d: runs.map(run => `M${run.join('L')}`).join('') })),
    h('div.times', [end - span, end].map(at => h('span', format.time(new Date(at).toISOString())))));
}

/** @param {Page<Sample>} history */
function charts({ items }) {
  const samples = [...items].reverse();

  return [
    h('div.pair', card('Lag', chart(samples, 'lag_seconds', format.duration, 0.1)),
      card('Changes a second', chart(samples, 'changes_per_second', format.count, 10))),
    samples.slice(-5).some(sample => sample.copied_rows_per_second)
      && card('Rows copied a second', chart(samples, 'copied_rows_per_second', format.count, 10)),
  ];
}

/**
 * @param {Replication} one
 * @param {Status | null} status
 */
function figures(one, status) {
  const conflicts = status && status.position ? Object.values(status.conflicts || {}).reduce((a, b) => a + b, 0) : null;

  return h('dl.figures', [
    ['Lag', format.duration(one.lag_seconds)],
    ['Changes a second', format.count(one.changes_per_second)],
    ['WAL kept on the source', format.size(status && status.retained_wal_bytes)],
    ['Conflicts', format.count(conflicts)],
    ['Position', status && status.position || '–'],
  ].map(([label, value]) => h('div.card', h('dt', label), h('dd', value))));
}

/** @param {Status} status */
function alarms({ problems, fenced, slot }) {
  return h('div.stack',
    problems.map(problem => notice('warn', format.sentence(problem))),
    fenced && notice('warn', 'The source is fenced, and refuses writes.'),
    slot && slot.wal === 'at-risk' && notice('bad', 'The source is about to remove WAL that the slot needs.',
      h('p', 'Raise max_slot_wal_keep_size, or let the replication catch up.')));
}

/**
 * @param {import('./subject.js').Subject} subject
 * @returns {import('./subject.js').Tab}
 */
export function overviewTab(subject) {
  const { screen, path } = subject;
  const history = screen.watch(2, () => /** @type {Promise<Page<Sample>>} */ (call('GET', `${path}/history?limit=1800`)));
  const status = screen.watch(3, async () => /** @type {Replication} */ (await call('GET', path)).status);
  const check = subject.lastJob(job => job.verb === 'check');

  return one => {
    const warnings = (status.value && status.value.warnings || []).slice(-5).reverse();

    if (one.state === 'created' || one.state === 'checking') {
      return card('It has not been started', h('p.muted', 'The check writes nothing. It lists what stands in the way, each with its fix.'),
        h('div.actions', subject.jobButton('Check', 'check', {})), check.value && checkResult(check.value));
    }
    return [
      problemBox(subject.watched.problem ? null : status.problem),
      status.value && alarms(status.value),
      one.copy && card('Copy', copyProgress(one.copy)),
      figures(one, status.value),
      loaded(history, charts),
      warnings.length > 0 && card('Last warnings',
        warnings.map(({ time, message }) => h('p', h('span.muted', format.time(time)), ' ', format.sentence(format.advice(message))))),
    ];
  };
}
