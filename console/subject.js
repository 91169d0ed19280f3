// The replication that a page is about, for its tabs.

import { call, Refusal } from './api.js';
import { actionButton } from './widgets.js';

/** @typedef {(one: Replication) => Content} Tab */

/** @type {Map<string, string>} configs that are edited and not saved, which outlast a visit to another page */
export const drafts = new Map();

export class Subject {
  /**
   * @param {import('./screen.js').Screen} screen
   * @param {string} name
   */
  constructor(screen, name) {
    this.screen = screen;
    this.path = `/replications/${encodeURIComponent(name)}`;
    this.watched = screen.watch(1, () => /** @type {Promise<Replication>} */ (call('GET', `${this.path}?status=false`)));
    /** @type {(() => Promise<void>)[]} */
    this.followers = [];
  }

  /**
   * @param {string} action
   * @param {JobOptions} [options]
   */
  async post(action, options) {
    // Whoever has just typed a mask expects it to hold. What only ends something must never wait.
    if (drafts.has(this.path) && action !== 'stop' && !(options && options.unfence)) {
      throw new Refusal({ cause: 'The config has changes that are not saved.', remedy: 'Save or discard them under Settings first.' }, 0);
    }
    await call('POST', `${this.path}/${action}`, options);
    await this.watched.refresh();
    await Promise.all(this.followers.map(refresh => refresh()));
  }

  /**
   * A button that starts a job, unless one is under way.
   * @param {string} label
   * @param {string} verb
   * @param {JobOptions} options
   * @param {{look?: string, off?: boolean, name?: string, question?: string}} [how]
   */
  jobButton(label, verb, options, how = {}) {
    const busy = this.watched.value === null || this.watched.value.job !== null;
    const start = async () => (!how.question || confirm(how.question)) && this.post(verb, options);

    return actionButton(this.screen, label, start, { ...how, off: how.off || busy });
  }

  /** @param {JobSummary} job */
  cancelButton(job) {
    return actionButton(this.screen, 'Cancel', () => call('DELETE', `/jobs/${job.id}`));
  }

  /**
   * The newest job of a kind, whoever has started it.
   * @param {(job: JobSummary) => boolean} fits
   * @returns {import('./screen.js').Watched<Job>}
   */
  lastJob(fits) {
    /** @type {import('./screen.js').Watched<Job>} */
    const watched = this.screen.watch(0.4, async () => {
      const last = this.watched.value && this.watched.value.jobs.find(fits);

      if (!last) return null;
      if (watched.value && watched.value.id === last.id && watched.value.state !== 'running') return watched.value;
      return call('GET', `/jobs/${last.id}`);
    });

    this.followers.push(watched.refresh);
    return watched;
  }
}
