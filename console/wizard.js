// Setting up a replication: connections, tables, conflict rules, and the check.

import { call, problemOf } from './api.js';
import { h } from './dom.js';
import * as format from './format.js';
import { checkResult } from './results.js';
import { actionButton, badge, card, checkbox, code, empty, field, loaded, notice, problemBox, table, textInput }
  from './widgets.js';

/** @typedef {import('./screen.js').Screen} Screen */

const STEPS = ['Connections', 'Tables', 'Conflicts', 'Check'];
const TYPING_MS = 700;
const TABLES_SHOWN = 200;
const CERTIFICATES = [['root', 'Root certificate'], ['cert', 'Client certificate'], ['key', 'Client key']];

// The first of each one's choices is the default.
const RULES = [
  ['insert-exists', 'An insert finds its key taken', 'overwrite discard ignore error'],
  ['update-missing', 'An update finds no row', 'overwrite discard ignore error'],
  ['delete-missing', 'A delete finds no row', 'discard ignore error'],
];
/** @type {Record<string, string>} */
const MEANINGS = {
  'overwrite': "overwrite: write the source's row, and log it",
  'discard': 'discard: pass over the change, and log it',
  'ignore': 'ignore: pass over the change silently',
  'error': 'error: stop, and wait for a person',
  'stop': 'stop, and wait for a person',
  'discard-row': 'discard the row, and log it',
  'discard-transaction': 'discard its transaction, and log it',
  'truncate': 'truncate: delete them first',
  'merge': 'merge: copy over them, and delete none',
  'keep': 'keep: they are the same already, so copy nothing',
};

/** One database, which is tried whenever the typing pauses. */
class Side {
  /**
   * @param {Screen} screen
   * @param {string} name
   */
  constructor(screen, name) {
    this.screen = screen;
    this.name = name;
    this.text = '';
    this.password = '';
    /** @type {Record<string, string>} */
    this.certificates = {};
    /** @type {Database | null} */
    this.database = null;
    /** @type {Problem | null} */
    this.problem = null;
    this.timer = 0;
  }

  conninfo() {
    const text = this.text.trim();

    if (this.password === '') return text;
    return /^postgres(ql)?:\/\//.test(text)
      ? `${text}${text.includes('?') ? '&' : '?'}password=${encodeURIComponent(this.password)}`
      : `${text} password='${this.password.replace(/['\\]/g, '\\$&')}'`;
  }

  changed() {
    clearTimeout(this.timer);
    this.database = this.problem = null;
    const timer = this.timer = this.text.trim() === '' ? 0 : setTimeout(async () => {
      const outcome = await call('POST', '/probe', { [this.name]: this.conninfo(), certificates: this.certificates })
        .then(database => ({ database }), error => ({ problem: problemOf(error) }));

      if (timer === this.timer) Object.assign(this, outcome);
      this.screen.draw();
    }, TYPING_MS);
    this.screen.draw();
  }

  /**
   * @param {string} kind
   * @param {Event} event
   */
  async upload(kind, event) {
    const [file] = /** @type {HTMLInputElement} */ (event.target).files || [];

    if (file) this.certificates[kind] = await file.text();
    else delete this.certificates[kind];
    this.changed();
  }

  outcome() {
    if (this.problem) return problemBox(this.problem, h('button', { type: 'button', onclick: () => this.changed() }, 'Try again'));
    if (!this.database) return this.timer !== 0 && notice('busy', 'Connecting…');
    const { version, user, wal_level: level, table_count: tables } = this.database;
    const unfit = this.name === 'source' && level !== 'logical';

    return notice(unfit ? 'warn' : 'good', `Connected to PostgreSQL ${version} as ${user}.`,
      h('p', `It has ${format.counted(tables, 'table')}.${unfit ? ` Its wal_level is ${level}, and must be logical.` : ''}`));
  }

  view() {
    const typed = (/** @type {string} */ key) => this.screen.input(value => Object.assign(this, { [key]: value }).changed());

    return card(this.name === 'source' ? 'Source' : 'Target',
      field('Connection string', textInput(this.name, this.text, typed('text'), { placeholder: 'postgresql://app@db.example/shop' })),
      field('Password', textInput(`${this.name}-password`, this.password, typed('password'),
        { type: 'password', autocomplete: 'new-password' })),
      h('details', h('summary', `TLS certificates (${Object.keys(this.certificates).length} chosen)`),
        CERTIFICATES.map(([kind, label]) => field(label, h('input', { type: 'file', onchange: event => this.upload(kind, event) })))),
      this.outcome());
  }
}

class Wizard {
  /** @param {Screen} screen */
  constructor(screen) {
    this.screen = screen;
    this.step = 0;
    this.name = '';
    this.source = new Side(screen, 'source');
    this.target = new Side(screen, 'target');
    /** @type {Set<string>} */
    this.excluded = new Set();
    this.filter = '';
    /** @type {Config} */
    this.options = {};
    /** @type {Config} */
    this.rules = {};
    /** @type {Replication | null} */
    this.created = null;
    this.jobId = '';
    this.job = screen.watch(0.5, () => this.loadJob());
  }

  /** @returns {Promise<Job | null>} */
  async loadJob() {
    const job = this.job.value;
    if (job && job.id === this.jobId && job.state !== 'running') return job;
    return this.jobId === '' ? null : call('GET', `/jobs/${this.jobId}`);
  }

  config() {
    const tables = this.source.database ? this.source.database.tables : [];
    const exclude = tables.map(format.pattern).filter(pattern => this.excluded.has(pattern));

    return {
      name: this.name,
      source: this.source.conninfo(),
      target: this.target.conninfo(),
      certificates: { source: this.source.certificates, target: this.target.certificates },
      ...this.options,
      exclude: exclude.length > 0 ? exclude : undefined,
      conflicts: Object.keys(this.rules).length > 0 ? this.rules : undefined,
    };
  }

  async check() {
    const path = `/replications/${this.name}`;

    this.created = await (this.created ? call('PUT', path, this.config()) : call('POST', '/replications', this.config()));
    this.jobId = /** @type {Job} */ (await call('POST', `${path}/check`)).id;
    await this.job.refresh();
  }

  /** @param {number} step */
  async go(step) {
    if (step === STEPS.length - 1) await this.check();
    this.step = step;
    this.screen.place.focus();
  }

  /**
   * @param {Config} object
   * @param {string} key
   * @param {string} label
   * @param {string} choices
   */
  choice(object, key, label, choices) {
    const onchange = this.screen.input(value => { object[key] = value; });

    return field(label, h('select', { id: key, onchange },
      choices.split(' ').map(value => h('option', { value, selected: object[key] === value }, MEANINGS[value]))));
  }

  connections() {
    return [
      h('div.card', field('Name',
        textInput('name', this.name, this.screen.input(value => { this.name = value; }),
          { 'readonly': this.created !== null, 'placeholder': 'shop', 'aria-invalid': String(!/^[a-z0-9_]{0,48}$/.test(this.name)) }),
        'Lower-case letters, digits and underscores. It also names the slot on the source.')),
      h('div.pair', this.source.view(), this.target.view()),
      checkbox(this.screen, this.options, 'create-database', "Create the target's database, like the source's"),
      checkbox(this.screen, this.options, 'roles', 'Create the roles that the target lacks'),
    ];
  }

  /**
   * @param {SourceTable[]} tables
   * @param {boolean} taken
   */
  take(tables, taken) {
    for (const one of tables) this.excluded[taken ? 'delete' : 'add'](format.pattern(one));
    this.screen.draw();
  }

  /** @param {SourceTable} one */
  tableRow(one) {
    const onchange = this.screen.input((_, checked) => this.take([one], checked));

    return [
      h('label.check', h('input', { type: 'checkbox', checked: !this.excluded.has(format.pattern(one)), onchange }),
        h('span', `${one.schema}.${one.table}`)),
      !one.has_identity && badge('warn', 'no key'),
      // It is the planner's estimate, which a table lacks until it is analyzed.
      format.size(one.bytes || null),
    ];
  }

  tables() {
    const { tables = [], table_count: total = 0 } = /** @type {Partial<Database>} */ (this.source.database || {});
    const wanted = tables.filter(one => `${one.schema}.${one.table}`.includes(this.filter));
    const leftOut = tables.filter(one => this.excluded.has(format.pattern(one))).length;

    return [
      card('Tables',
        h('p.muted', `${format.count(total - leftOut)} of ${format.counted(total, 'table')} chosen. Later ones come too.`),
        h('div.actions',
          textInput('filter', this.filter, this.screen.input(value => { this.filter = value; }),
            { 'type': 'search', 'placeholder': 'Filter', 'aria-label': 'Filter' }),
          h('button', { type: 'button', onclick: () => this.take(wanted, true) }, 'Take these'),
          h('button', { type: 'button', onclick: () => this.take(wanted, false) }, 'Leave these out')),
        wanted.length === 0 ? empty(total === 0 ? 'The source has no tables yet.' : 'No table matches.')
          : table(['Table', 'Note', '#Size'], wanted.slice(0, TABLES_SHOWN).map(one => this.tableRow(one))),
        wanted.length > TABLES_SHOWN && h('p.muted', `These are the first ${TABLES_SHOWN} of ${format.count(wanted.length)}.`)),
      card('Rows that the target has already',
        this.choice(this.options, 'existing-rows', 'If a table of the target is not empty', 'error truncate merge keep')),
    ];
  }

  conflicts() {
    return card('Conflict rules',
      h('p.muted', 'They matter only if something else writes to the target. Rules for single tables can be added under Settings.'),
      RULES.map(([key, label, choices]) => this.choice(this.rules, key, label, choices)),
      this.choice(this.options, 'on-error', 'The target refuses a change', 'stop discard-row discard-transaction'));
  }

  summary() {
    return [
      card('Check', loaded(this.job, checkResult)),
      this.created && h('p.muted', 'Start copies every row and value of the chosen tables. Add any filters and masks before that, ',
        h('a', { href: `#/replications/${this.name}/settings` }, 'under Settings'), '.'),
      this.created && card('The same from the command line', h('p.muted', 'The file has the passwords too.'),
        code(this.created.config_text || '', 'the config'), code(format.command(this.created), 'the command')),
    ];
  }

  buttons() {
    const { screen, step } = this;
    const state = this.job.value ? this.job.value.state : 'running';
    const ready = /^[a-z0-9_]{1,48}$/.test(this.name) && this.source.database !== null
      && (this.target.database !== null || (this.options['create-database'] === true && this.target.problem !== null));
    const start = async () => {
      await call('POST', `/replications/${this.name}/start`);
      location.hash = `#/replications/${this.name}`;
    };

    return h('div.actions',
      step > 0 && actionButton(screen, 'Back', () => this.go(step - 1)),
      step < STEPS.length - 1 ? actionButton(screen, step === STEPS.length - 2 ? 'Save and check' : 'Next',
        () => this.go(step + 1), { look: 'primary', off: !ready }) : [
        actionButton(screen, 'Check again', () => this.check(), { off: state === 'running' }),
        actionButton(screen, 'Start', start, { look: 'primary', off: state !== 'succeeded' })],
      !ready && h('span.muted', 'It needs a name and both connections.'));
  }

  view() {
    const panes = [() => this.connections(), () => this.tables(), () => this.conflicts(), () => this.summary()];

    return [
      h('h1', 'New replication'),
      h('ol.steps', STEPS.map((title, step) =>
        h(step < this.step ? 'li.past' : 'li', { 'aria-current': step === this.step && 'step' }, title))),
      problemBox(this.screen.problem),
      h('div.stack', { id: `step-${this.step}` }, panes[this.step]()),
      this.buttons(),
    ];
  }
}

/** @type {Wizard | null} what was typed outlasts a visit to another page, until the server has it */
let last = null;

export function forgetWizard() {
  last = null;
}

/** @param {Screen} screen */
export function wizardPage(screen) {
  const wizard = new Wizard(screen);

  if (last && !last.created) {
    const { step, name, source, target, excluded, options, rules } = last;

    source.screen = target.screen = screen;
    Object.assign(wizard, { step, name, source, target, excluded, options, rules });
  }
  last = wizard;
  screen.view = () => wizard.view();
}
