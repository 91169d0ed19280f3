// The pieces that the pages have in common.

import { session } from './api.js';
import { h } from './dom.js';
import * as format from './format.js';

/** @typedef {import('./screen.js').Screen} Screen */

/**
 * @param {'good' | 'busy' | 'warn' | 'bad' | 'idle'} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return h(`span.badge.${tone}`, text);
}

/**
 * A run that is not connected must not look healthy.
 * @param {Summary} replication
 */
export function stateBadge({ state, activity, error }) {
  if (state === 'stopped') return badge('bad', 'stopped');
  if (state === 'checking' || state === 'cutting-over') return badge('busy', state.replace('-', ' '));
  if (activity === null) return badge(state === 'done' ? 'good' : 'idle', state);
  if (activity === 'waiting') return badge('warn', 'waiting for another client');
  if (activity === 'silent') return badge('warn', 'not responding');
  if (activity === state) return badge(state === 'streaming' ? 'good' : 'busy', state);
  return badge(error ? 'warn' : 'busy', activity);
}

/**
 * @param {Problem | null} problem
 * @param {...Content} remedies
 */
export function problemBox(problem, ...remedies) {
  return problem && h('div.notice.bad', { role: 'alert' },
    h('strong', format.sentence(problem.cause)),
    problem.detail ? h('p.detail', problem.detail) : null,
    problem.remedy ? h('p.remedy', format.advice(problem.remedy)) : null,
    remedies.some(Boolean) && h('div.actions', remedies));
}

/**
 * @param {'good' | 'busy' | 'warn' | 'bad'} tone
 * @param {string} title
 * @param {...Content} more
 */
export function notice(tone, title, ...more) {
  return h(`div.notice.${tone}`, { role: 'status' }, h('strong', title), more);
}

/** @param {...Content} content */
export function empty(...content) {
  return h('div.empty', content);
}

/**
 * Old figures stay in sight after a failure, but are marked.
 * @template Value
 * @param {import('./screen.js').Watched<Value>} watched
 * @param {(value: Value) => Content} view
 */
export function loaded({ value, problem }, view) {
  if (value === null) return [problemBox(problem), !problem && h('div.empty.loading', { role: 'status' }, 'Loading…')];
  return [problemBox(problem), h(problem ? 'div.stack.stale' : 'div.stack', view(value))];
}

/**
 * A button that changes something. It is not "disabled", which would lose it the focus.
 * @param {Screen} screen
 * @param {string} label
 * @param {() => Promise<unknown>} action
 * @param {{look?: string, off?: boolean, name?: string}} options
 */
export function actionButton(screen, label, action, { look = '', off = false, name } = {}) {
  const disabled = off || screen.busy || !session.mayWrite;

  return h(`button.${look}`, {
    'type': 'button',
    'aria-disabled': String(disabled),
    'aria-label': name || null,
    'title': session.mayWrite ? null : 'This token may only read.',
    'onclick': () => disabled || screen.act(action),
  }, label);
}

/**
 * @param {string} text
 * @param {string} what
 */
export function code(text, what) {
  /** @param {Event} event */
  const copy = async event => {
    const button = /** @type {HTMLElement} */ (event.target);
    const selection = getSelection();

    if (selection && button.previousElementSibling) selection.selectAllChildren(button.previousElementSibling);
    // There is no clipboard without TLS, but then the text is at least selected.
    if (navigator.clipboard) await navigator.clipboard.writeText(text);
    button.textContent = navigator.clipboard ? 'Copied' : 'Selected';
  };

  return h('div.code', h('pre', text), h('button.small', { 'type': 'button', 'aria-label': `Copy ${what}`, 'onclick': copy }, 'Copy'));
}

/**
 * On a narrow screen each row becomes a card, whose cells name their columns.
 * @param {string[]} columns a "#" before one marks numbers
 * @param {Content[][]} rows
 */
export function table(columns, rows) {
  const look = (/** @type {number} */ column) => columns[column].startsWith('#') ? '.number' : '';
  const label = (/** @type {number} */ column) => columns[column].replace('#', '');

  return h('table',
    h('thead', h('tr', columns.map((_, column) => h(`th${look(column)}`, { scope: 'col' }, label(column))))),
    h('tbody', rows.map(row => h('tr',
      row.map((cell, column) => h(`td${look(column)}`, { 'data-label': label(column) }, h('div', cell)))))));
}

/**
 * @param {number} done
 * @param {number} total an estimate
 * @param {string} text
 */
export function progress(done, total, text) {
  const percent = Math.min(99, Math.floor(100 * done / Math.max(total, 1)));

  return h('div.progress', h('progress', { 'max': 100, 'value': percent, 'aria-label': 'Copied' }),
    h('span.muted', `${percent}%${text && `, ${text}`}`));
}

/** @param {NonNullable<Summary['copy']>} copy */
export function copyProgress(copy) {
  return progress(copy.bytes_done, copy.bytes, `${copy.tables_done} of ${format.counted(copy.tables, 'table')}`
    + (copy.seconds_left === null ? '' : `, ${format.duration(copy.seconds_left)} left`));
}

/**
 * @param {string} label
 * @param {Element} control
 * @param {Content} [help]
 */
export function field(label, control, help) {
  return h('label.field', h('span.label', label), control, help ? h('span.muted', help) : null);
}

/**
 * @param {string} id
 * @param {string} value
 * @param {(event: Event) => unknown} oninput
 * @param {Attributes} [more]
 */
export function textInput(id, value, oninput, more = {}) {
  return h('input', { id, type: 'text', autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', value, oninput, ...more });
}

/**
 * @param {Screen} screen
 * @param {Record<string, unknown>} object
 * @param {string} key
 * @param {Content} label
 */
export function checkbox(screen, object, key, label) {
  const onchange = screen.input((_, checked) => { object[key] = checked; });
  return h('label.check', h('input', { id: key, type: 'checkbox', checked: object[key] === true, onchange }), h('span', label));
}

/**
 * @param {string} title
 * @param {...Content} content
 */
export function card(title, ...content) {
  return h('section.card', h('h2', title), content);
}
