# shellcheck shell=bash
# What the scripts in this folder share.  Sourcing it moves to the top of the tree.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
PG_CONFIG=${PG_CONFIG:-pg_config}

die() {
	echo "$(basename "$0"): $*" >&2
	exit 1
}

# A name for the server of PG_CONFIG that is fit for a file: 15-1a2b3c4d.
server_key() {
	local facts
	facts=$("$PG_CONFIG" --version --bindir) || die "could not run $PG_CONFIG; set PG_CONFIG"
	echo "$(grep -oE '[0-9]+' <<<"$facts" | sed -n 1p)-$(md5sum <<<"$facts" | cut -c1-8)"
}

# The conda environment that the server of PG_CONFIG lives in, if any.
conda_prefix() {
	local prefix
	prefix=$(dirname "$("$PG_CONFIG" --bindir)")
	if [ -d "$prefix/conda-meta" ]; then echo "$prefix"; fi
}

# PostgreSQL refuses to run as root, so root does its work as "nobody".
AS_ORDINARY_USER=(env)
if [ "$EUID" -eq 0 ]; then
	# shellcheck disable=SC2034 # for the scripts that source this
	AS_ORDINARY_USER=(setpriv --reuid=nobody "--regid=$(id -g nobody)" --clear-groups env USER=nobody LOGNAME=nobody)
fi

give_to_ordinary_user() {
	if [ "$EUID" -eq 0 ]; then chown -R nobody: "$@"; fi
}

# Make a temporary folder that the ordinary user can reach, with a path short
# enough for a socket.  TMPDIR guarantees neither.
make_temp_dir() {
	local dir
	dir=$(mktemp -d "${WALFERRY_TMPDIR:-/tmp}/walferry-$1.XXXXXX")
	chmod 755 "$dir"
	echo "$dir"
}

# Where fetched programs are kept.  The ordinary user must be able to read it,
# which rules out root's home.
CACHE_DIR=${WALFERRY_CACHE:-/var/tmp/walferry-cache-$EUID}

cache_is_ours() {
	[ -d "$CACHE_DIR" ] && [ -O "$CACHE_DIR" ] && [ ! -L "$CACHE_DIR" ]
}
