// The tabs with which a move ends: verify, and the cutover.

import { h } from './dom.js';
import * as format from './format.js';
import { catalogDifferences, differingTables, jobState, verifyResult } from './results.js';
import { card, checkbox, code, empty, field, notice, problemBox, textInput } from './widgets.js';

/** @typedef {import('./subject.js').Subject} Subject */
/** @typedef {import('./subject.js').Tab} Tab */

// As the cutover's log names them.
const STEP = 'cutover step: ';
const STEPS = ['prepare', 'approach', 'stop writes', 'last round', 'finish'];

/**
 * @param {Subject} subject
 * @returns {Tab}
 */
export function verifyTab(subject) {
  const last = subject.lastJob(job => job.verb === 'verify');
  const options = { schema: false };
  const question = "Change the target's rows that differ, and delete those that only the target has?";

  return one => {
    const job = last.value;
    const catchUp = one.activity === null ? 'No run is going, so this first applies the changes that are waiting. Go on?' : '';
    const differs = job && job.result && (job.result.tables || []).some(({ equal, repaired }) => !equal && !repaired);

    if (one.state === 'done') return empty('The replication has been cut over, so the two sides go their own ways.');
    return card('Compare the rows of both sides',
      h('p.muted', "Both are read at the same point in the source's history, while it goes on taking writes."),
      h('div.actions', subject.jobButton('Verify', 'verify', options, { look: differs ? '' : 'primary', question: catchUp }),
        differs && subject.jobButton('Repair', 'verify', { repair: true }, { look: 'primary', question }),
        checkbox(subject.screen, options, 'schema', 'Compare the catalogs too')),
      job && verifyResult(job, subject.cancelButton(job)));
  };
}

/**
 * @param {Subject} subject
 * @param {Job} job
 */
function rehearsalResult(subject, job) {
  const rehearsal = job.result && job.result.rehearsal;
  if (!rehearsal) return jobState(job, 'Rehearsing', subject.cancelButton(job));
  const { blockers, estimated_seconds: seconds } = rehearsal;

  return [
    job.state === 'succeeded' ? notice('good', `Nothing stood in the way at ${format.time(job.ended)}.`,
      seconds !== null && h('p', `Writes would stop for about ${format.duration(seconds)}.`))
      : notice('bad', 'The cutover would not go through.', h('ul', blockers.map(text => h('li', format.sentence(text))))),
    differingTables(job.result && job.result.verify),
    catalogDifferences(job.result),
  ];
}

/**
 * @param {Subject} subject
 * @param {Job} job
 */
function cutoverResult(subject, job) {
  const entry = job.log.find(({ message }) => message.startsWith(STEP));
  const reached = job.state === 'succeeded' ? STEPS.length : entry ? STEPS.indexOf(entry.message.slice(STEP.length)) : 0;
  const { stopped_seconds: seconds = null, verify = null, reverse = null } = job.result || {};

  if (job.options.unfence) {
    return job.state === 'succeeded' ? notice('good', 'The source takes writes again.') : jobState(job, 'Lifting the fence');
  }
  return [
    h('ol.steps', STEPS.map((title, step) => h(step < reached ? 'li.past' : job.error && step === reached ? 'li.failed' : 'li',
      { 'aria-current': step === reached && 'step' }, title[0].toUpperCase() + title.slice(1)))),
    job.state !== 'succeeded' ? jobState(job, 'Cutting over', subject.cancelButton(job))
      : notice('good', 'The target is ready. Point the application at it.',
        seconds !== null && h('p', `It was ready ${format.duration(seconds)} after writes stopped. The source stays fenced.`),
        !reverse && h('p', 'When you no longer need the source, drop the replication under Settings, which lifts any fence. '
          + 'Until then its slot keeps WAL.')),
    reverse && notice('warn', 'The way back has a slot on the target, which keeps WAL until it runs or is dropped.',
      h('p', 'Run it with this command, or as a new replication of that name and those sides.'), code(reverse.command, 'the command')),
    differingTables(verify),
    catalogDifferences(job.result),
  ];
}

/**
 * A cutover proves the target equal to what the config takes, which may be less than the application needs.
 * @param {Config | null} config
 */
function omissions(config) {
  const entries = Object.entries(/** @type {Record<string, Config | null>} */ (config && config.tables || {}));
  const named = (/** @type {string[]} */ ...keys) =>
    entries.filter(([, entry]) => keys.some(key => entry && entry[key])).map(([table]) => table).join(', ');
  const masked = named('mask');
  const partial = named('where', 'schema-only', 'operations', 'exclude-columns');

  return (masked || partial) ? notice('warn', 'The target does not have all that the source has.',
    masked ? h('p', `These tables have masks in place of real values: ${masked}.`) : null,
    partial ? h('p', `Only a part of these tables is taken: ${partial}.`) : null) : null;
}

/**
 * @param {Subject} subject
 * @returns {Tab}
 */
export function cutoverTab(subject) {
  const { screen } = subject;
  const rehearsal = subject.lastJob(job => job.verb === 'cutover' && job.options.rehearse === true);
  const cutover = subject.lastJob(job => job.verb === 'cutover' && job.options.rehearse !== true);
  const chosen = { 'fence': true, 'accept-differences': false };
  let limit = '';
  let typed = '';

  /** @param {Replication} one */
  function form(one) {
    const options = chosen.fence && limit.trim() !== '' ? { ...chosen, 'max-downtime': limit.trim() } : { ...chosen };

    return [
      omissions(one.config),
      card('1. Rehearse', h('p.muted', 'A rehearsal does everything but stop writes, and estimates how long they would stop.'),
        checkbox(screen, chosen, 'fence', 'Fence the source, so that it refuses writes. Otherwise stop the application first.'),
        checkbox(screen, chosen, 'accept-differences', 'Go on whatever differs in the catalogs'),
        chosen.fence && field('Lift the fence and give up after', textInput('limit', limit,
          screen.input(value => { limit = value; }), { placeholder: 'no limit' }), 'For example 30s or 2min.'),
        h('div.actions', subject.jobButton('Rehearse', 'cutover', { ...options, rehearse: true })),
        rehearsal.value && rehearsalResult(subject, rehearsal.value)),
      card('2. Cut over',
        field(`Type ${one.name} to confirm`, textInput('confirm', typed, screen.input(value => { typed = value; }))),
        h('div.actions', subject.jobButton('Cut over', 'cutover', options, { look: 'danger', off: typed !== one.name }))),
    ];
  }

  return one => {
    const job = cutover.value;
    const question = 'Let the source take writes again? What has been written to the target since is not on the source.';
    const canGoBack = job !== null && job.state !== 'running' && (job.error !== null || !(job.options.unfence || job.options.reverse));

    if (one.job !== null) typed = '';
    return [
      problemBox(cutover.problem),
      job && card('Cutover', cutoverResult(subject, job),
        canGoBack && h('div.actions', subject.jobButton('Go back to the source', 'cutover', { unfence: true }, { question }))),
      one.state !== 'done' && one.state !== 'cutting-over' && form(one),
    ];
  };
}
