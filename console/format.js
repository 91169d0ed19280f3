// Figures and names as people read them. What is not known is a dash, never a zero.

const UNKNOWN = '–';

/** @param {number | null | undefined} value */
export function count(value) {
  return typeof value === 'number' ? value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 }) : UNKNOWN;
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

/** @param {number | null | undefined} bytes */
export function size(bytes) {
  if (typeof bytes !== 'number') return UNKNOWN;
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${count(bytes / 1024 ** power)} ${['bytes', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

/** @param {number | null | undefined} seconds */
export function duration(seconds) {
  if (typeof seconds !== 'number') return UNKNOWN;
  if (seconds > 0 && seconds < 1) return `${Math.ceil(seconds * 1000)} ms`;
  if (seconds < 120) return `${count(seconds)} s`;
  return seconds < 7200 ? `${count(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}

/** @param {string | null | undefined} text */
export function time(text) {
  if (!text) return UNKNOWN;
  const when = new Date(text);
  return when.toDateString() === new Date().toDateString() ? when.toLocaleTimeString('en-GB') : when.toLocaleString('sv');
}

/** @param {string} text */
export function sentence(text) {
  return /^[a-z]+ /.test(text) && !text.startsWith('walferry') ? text[0].toUpperCase() + text.slice(1) : text;
}

/** @type {[RegExp, string][]} Commands come before the flags that they may have. */
const CONSOLE_WORDS = [
  [/"walferry run(?: --name \w+)? --recover"(?:, or that flag on your usual command,)?/g, 'the setting "recover": true'],
  [/give "run" --recover/g, 'use the setting "recover": true'],
  [/"walferry run(?: --name \w+)?"/g, '"Start"'],
  [/"walferry skip(?: --lsn [\w/]+)?"/g, '"Skip the transaction"'],
  [/"walferry schema-diff(?: --drop| --apply)?"/g, 'the Schema tab'],
  [/ with --apply\b/g, ' if you ask'],
  [/"walferry resync"/g, '"Copy again" (under Tables)'],
  [/"walferry verify --repair"/g, '"Repair" (under Verify)'],
  [/"walferry verify"/g, 'the Verify tab'],
  [/"walferry conflicts"/g, 'the Conflicts tab'],
  [/"walferry cutover --rehearse"/g, '"Rehearse"'],
  [/"?walferry cutover --unfence"?/g, '"Go back to the source" (under Cutover)'],
  [/"walferry drop"/g, '"Drop" (under Settings)'],
  [/Set WALFERRY_MASK_KEY, or "mask-key"/g, 'Set "mask-key"'],
  [/add --accept-differences/g, 'tick "Go on whatever differs in the catalogs"'],
  [/(?<=\s)--(existing-rows|decoder|ddl) (truncate|merge|keep|walferry|pgoutput|replicate|stop)\b/g, 'the setting "$1": "$2"'],
  [/(?<=\s)--(existing-rows|primary|copy-from|jobs|create-database|roles|two-way|spool-size)\b/g, 'the setting "$1"'],
  [/(?<=\s)--pg-dump\b/g, '"pg-dump" in the server\'s config file'],
  [/(?<=\s)--(source|target)\b/g, 'the $1\'s connection string'],
  [/(?<=\s)--name\b/g, 'name'],
];

/**
 * A message of the client, with the console's buttons and settings in place of commands and flags.
 * A command that the console has no button for stays whole.
 * @param {string} text
 */
export function advice(text) {
  const parts = /"walferry [^"]*"(?:, or that flag on your usual command,)?|walferry \w+ --.*|(?:(?!"walferry |walferry \w+ --).)+/g;

  return text.replace(parts, part => {
    const said = CONSOLE_WORDS.reduce((so, [phrase, words]) => so.replace(phrase, words), part);

    return /^"?walferry /.test(said) ? part : said;
  }).replace(/(^|\. |\n)the (?=setting|\w+ tab)/g, '$1The ');
}

/**
 * "host:port/database", from keywords and values.
 * @param {string | null} conninfo
 */
export function place(conninfo) {
  const parts = new Map([...(conninfo || '').matchAll(/(\w+)=(?:'((?:[^'\\]|\\.)*)'|(\S*))/g)]
    .map(([, keyword, quoted, plain]) => [keyword, quoted === undefined ? plain : quoted.replace(/\\(.)/g, '$1')]));
  const port = parts.get('port');

  return `${(parts.get('host') || '').replace(/^\/.*/, 'local')}${port ? `:${port}` : ''}/${parts.get('dbname') || ''}`;
}

/**
 * The pattern that matches just this table.
 * @param {{schema: string, table: string}} table
 */
export function pattern(table) {
  return [table.schema, table.table].map(name => /^\w+$/.test(name) ? name : `"${name.replace(/"/g, '""')}"`).join('.');
}

/** @param {Row | null | undefined} row */
export function values(row) {
  return Object.entries(row || {}).map(([column, value]) => `${column} = ${value === null ? 'NULL' : value}`).join(', ');
}

/** @param {Replication} replication */
export function command(replication) {
  const path = replication.config_path;
  return `walferry run --config ${/^[\w/.-]+$/.test(path) ? path : `'${path.replace(/'/g, "'\\''")}'`}`;
}
