# Sourced by the other scripts. It makes .venv, unless RINGID_DEV_PYTHON names an environment's Python.

root=$(cd "$(dirname "$0")/.." && pwd)
python=${RINGID_DEV_PYTHON:-$root/.venv/bin/python}

unset PYTHONDONTWRITEBYTECODE  # hundreds of child processes would each compile the package again

say() { echo "$*" >&2; }

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# system_install "DEBIAN PACKAGES" "FEDORA PACKAGES" "HOMEBREW PACKAGES"
system_install() {
    if command -v apt-get >/dev/null; then
        say "Installing with apt-get: $1"
        as_root apt-get update -qq >&2
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $1 >/dev/null
    elif command -v dnf >/dev/null; then
        say "Installing with dnf: $2"
        as_root dnf install -y -q $2 >&2
    elif command -v brew >/dev/null; then
        say "Installing with brew: $3"
        brew install $3 >&2
    else
        say "No known package manager. Install the equivalent of Debian's $1; what needs them is skipped."
    fi
}

has_python_headers() {
    "${RINGID_DEV_PYTHON:-${PYTHON:-python3}}" -c 'import os, sys, sysconfig
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))'
}

# need_programs NAME...: install those that are missing. The name Python.h stands for Python's headers.
need_programs() {
    apt='' dnf='' brew=''
    for name in "$@"; do
        PATH="$PATH:/usr/sbin" command -v "$name" >/dev/null && continue
        case $name in
        redis-server) set -- redis-server redis redis ;;
        redis-cli | redis-benchmark) set -- redis-tools redis redis ;;
        cc) set -- "gcc libc6-dev" gcc gcc ;;
        Python.h) has_python_headers && continue
            set -- python3-dev python3-devel python ;;
        postgres) ls /usr/lib/postgresql/*/bin/postgres >/dev/null 2>&1 && continue
            set -- postgresql postgresql-server postgresql ;;
        mariadbd) set -- mariadb-server mariadb-server mariadb ;;
        faketime) set -- faketime libfaketime libfaketime ;;
        node) set -- nodejs nodejs node ;;
        wine) set -- "wine wine64" wine wine-stable ;;
        musl-gcc) set -- musl-tools musl-gcc musl-cross ;;
        tclsh) set -- tcl tcl tcl-tk ;;
        promtool) set -- prometheus golang-github-prometheus prometheus ;;
        *) set -- "$name" "$name" "$name" ;;
        esac
        apt="$apt $1" dnf="$dnf $2" brew="$brew $3"
    done
    [ -n "$apt" ] || return 0
    system_install "${apt# }" "${dnf# }" "${brew# }"
    case $apt in *gcc* | *python3-dev*) rm -f "$root"/.venv/installed-* ;; esac  # build again, with a compiler
}

# need_python [EXTRAS]: an environment with this checkout installed.
need_python() {
    [ -z "${RINGID_DEV_PYTHON:-}" ] || return 0
    stamp="$root/.venv/installed-${1:-core}"
    built_from=$(cat "$root/pyproject.toml" "$root/ringid/core/ring_c.c" | cksum)
    [ "$(cat "$stamp" 2>/dev/null)" != "$built_from" ] || return 0
    if [ ! -x "$root/.venv/bin/pip" ]; then
        base=${PYTHON:-python3}
        "$base" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
            { say "ringid needs Python 3.11 or later: set PYTHON to one."; exit 1; }
        "$base" -c 'import ensurepip' 2>/dev/null || system_install python3-venv python3-pip python
        "$base" -m venv "$root/.venv"
    fi
    rm -f "$root"/ringid/core/ring_c.*.so  # the build is optional, so a failed one would leave the old ring
    say "Installing ringid${1:+[$1]} into .venv"
    installer='pip --disable-pip-version-check'
    case ${1:-} in dev | full | bench)  # over a hundred packages, which uv installs ten times as fast
        "$python" -m $installer install --quiet uv >&2
        installer='uv pip' ;;
    esac
    "$python" -m $installer install --quiet --editable "$root${1:+[$1]}" >&2
    # Every extra includes the core. Installing that again would take the ring from under running tests.
    echo "$built_from" | tee "$root/.venv/installed-core" >"$stamp"
}

# run_module MODULE [ARGUMENT...]: run a module of this checkout, from any folder.
run_module() { PYTHONPATH="$root${PYTHONPATH:+:$PYTHONPATH}" exec "$python" -m "$@"; }
