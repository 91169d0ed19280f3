// One replication: its heading, what it needs from a person, its settings, and the other tabs.

import { call, Refusal } from './api.js';
import { h } from './dom.js';
import { cutoverTab, verifyTab } from './finish.js';
import * as format from './format.js';
import { overviewTab } from './overview.js';
import { conflictsTab, logTab, schemaTab, tablesTab } from './records.js';
import { drafts, Subject } from './subject.js';
import { actionButton, badge, card, checkbox, code, empty, field, loaded, notice, problemBox, stateBadge, textInput } from './widgets.js';

/**
 * @param {Subject} subject
 * @returns {import('./subject.js').Tab}
 */
function settingsTab(subject) {
  const { screen, path } = subject;
  const dropping = { force: false };
  const oninput = screen.input(value => drafts.set(path, value));
  let saved = false;
  let refused = false;
  let typed = '';

  async function save() {
    await call('PUT', path, drafts.get(path));
    await subject.watched.refresh();
    drafts.delete(path);
    saved = true;
  }

  async function discard() {
    const editor = /** @type {HTMLTextAreaElement} */ (document.getElementById('config'));

    drafts.delete(path);
    editor.value = JSON.stringify(subject.watched.value && subject.watched.value.config, null, 2);
  }

  async function drop() {
    await call('DELETE', `${path}${dropping.force ? '?force=true' : ''}`).catch(error => {
      refused = error instanceof Refusal && error.status === 424;
      throw error;
    });
    drafts.delete(path);
    location.hash = '#/';
  }

  return one => [
    card('Config',
      field('As JSON', h('textarea', { id: 'config', rows: 14, spellcheck: 'false', oninput },
        drafts.has(path) ? drafts.get(path) : JSON.stringify(one.config, null, 2)),
      'A connection string keeps its password for as long as you leave it as it is. Saving restarts a run that is going.'),
      h('div.actions', actionButton(screen, 'Save', save, { look: 'primary', off: !drafts.has(path) }),
        drafts.has(path) && [actionButton(screen, 'Discard', discard), h('span.muted', 'Not saved yet.')]),
      saved && !drafts.has(path) && notice('good', 'The config is saved.',
        one.state === 'stopped' && h('p', 'The replication is stopped. "Try again" starts it with this config.'))),
    card('The same from the command line', code(one.config_text || '', 'the config'), code(format.command(one), 'the command')),
    card('Drop', h('p.muted', "This removes the slot and walferry's own state. The rows of both databases stay."),
      one.state === 'done' && notice('warn', "Dropping lifts the cutover's fence.",
        h('p', 'The source then takes writes again, so first make sure that no application still connects to it.')),
      field(`Type ${one.name} to confirm`, textInput('confirm', typed, screen.input(value => { typed = value; }))),
      refused && checkbox(screen, dropping, 'force', 'Only forget it here. Its slot keeps WAL until someone drops it.'),
      h('div.actions', actionButton(screen, 'Drop the replication', drop, { look: 'danger', off: typed !== one.name }))),
  ];
}

const TABS = new Map([['Overview', overviewTab], ['Tables', tablesTab], ['Conflicts', conflictsTab], ['Schema', schemaTab],
  ['Log', logTab], ['Verify', verifyTab], ['Cutover', cutoverTab], ['Settings', settingsTab]]);

/**
 * A button for each command that the remedy names.
 * @param {Subject} subject
 * @param {Replication} one
 * @param {Problem} error
 */
function remedies(subject, one, { remedy, lsn }) {
  const names = (/** @type {string} */ words) => (remedy || '').includes(words);
  const link = (/** @type {string} */ tab, /** @type {string} */ label) => h('a.button', { href: `#${subject.path}/${tab}` }, label);
  const recover = () => call('PUT', subject.path, { ...one.config, recover: true }).then(() => subject.post('start'));

  return [
    one.state === 'stopped' && actionButton(subject.screen, 'Try again', () => subject.post('start'), { look: 'primary' }),
    lsn && names('walferry skip') && subject.jobButton('Skip the transaction', 'skip', { lsn },
      { question: `The target will never get the changes of the transaction at ${lsn}. Skip it?` }),
    names('--recover') && actionButton(subject.screen, 'Make a new slot and mend the rows', recover),
    names('schema-diff') && link('schema', 'Compare the schemas'),
    names('resync') && link('tables', 'Copy a table again'),
    names('unfence') && subject.jobButton('Lift the fence', 'cutover', { unfence: true }, { look: 'primary' }),
    names('verify') && link('verify', 'Verify'),
    (names('--existing-rows') || names('config')) && link('settings', 'Change the config'),
  ];
}

/**
 * @param {Subject} subject
 * @param {Replication} one
 */
function heading(subject, one) {
  const [label, action] = one.activity !== null ? ['Pause', 'stop'] : [one.state === 'paused' ? 'Resume' : 'Start', 'start'];

  return h('div.row',
    h('div', h('div.title', h('h1', one.name), stateBadge(one),
      one.job !== null && one.state !== 'cutting-over' && badge('busy', `${one.jobs[0].verb} under way`)),
      h('p.muted', `${format.place(one.source)} → ${format.place(one.target)}`)),
    !['done', 'stopped', 'cutting-over'].includes(one.state)
      && actionButton(subject.screen, label, () => subject.post(action), { look: action === 'start' ? 'primary' : '' }));
}

/**
 * @param {import('./screen.js').Screen} screen
 * @param {string} name
 * @param {string} chosen
 */
export function replicationPage(screen, name, chosen) {
  const subject = new Subject(screen, name);
  const [, makeTab] = [...TABS].find(([title]) => title.toLowerCase() === chosen) || [];
  const tab = makeTab ? makeTab(subject) : () => empty('There is no such page.');
  const skip = subject.lastJob(job => job.verb === 'skip');

  document.title = `${name} – walferry`;
  screen.view = () => loaded(subject.watched, one => [
    heading(subject, one),
    problemBox(screen.problem),
    one.error && problemBox(one.error, ...remedies(subject, one, one.error)),
    one.error && skip.value && skip.value.id === one.jobs[0].id && problemBox(skip.value.error),
    h('nav.tabs', { 'aria-label': 'Pages of the replication' }, [...TABS.keys()].map(title => h('a', {
      'id': `tab-${title.toLowerCase()}`,
      'href': `#${subject.path}/${title.toLowerCase()}`,
      'aria-current': title.toLowerCase() === chosen && 'page',
    }, title))),
    h('div.stack', { id: `pane-${chosen}` }, tab(one)),
  ]);
  return subject;
}
