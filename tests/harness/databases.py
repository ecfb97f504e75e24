"""A real PostgreSQL and a real MariaDB, each with one empty database that `.url` names.

`.url` is an administrator's, and `.owner_url` that of a user who owns that database and nothing more.

`kill()` is a crash and `stop()` a clean shutdown; after either, `start()` finds every commit again.
Leaving the `with` block deletes the data.
"""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
import pymysql

from tests.harness.processes import Process, accepts, free_port, program, wait_until

NAME = "ringid"
OWNER = "app"
PASSWORD = "test-password"


class DatabaseServer(Process):
    """The log goes to `folder`. The data does not: these servers refuse to run as root, and no other
    user may enter root's pytest folders."""

    scheme = ""

    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = f"{self.scheme}://{NAME}:{PASSWORD}@127.0.0.1:{self.port}/{NAME}"
        self.owner_url = self.url.replace(f"//{NAME}:", f"//{OWNER}:")
        self.home = Path(tempfile.mkdtemp(prefix=f"ringid-{self.scheme}-"))
        self._as_owner = {"cwd": self.home}
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            import pwd  # Windows has none

            nobody = pwd.getpwnam("nobody")
            os.chown(self.home, nobody.pw_uid, nobody.pw_gid)
            self._as_owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        try:
            command = self._install()
        except BaseException:
            shutil.rmtree(self.home)
            raise
        super().__init__(
            [*command, *options], Path(folder) / f"{self.scheme}-{self.port}.log", **self._as_owner
        )

    def write(self, name, text):
        """Make a file that the server alone can read, such as a TLS key, and return its path."""
        path = self.home / name
        path.write_text(text)
        path.chmod(0o600)
        os.chown(path, self.home.stat().st_uid, -1)
        return path

    def run(self, *command, **options):
        """Run a program as the server's user, and return its output."""
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=120, **self._as_owner, **options
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def is_ready(self):
        try:
            self.connect().close()
        except (psycopg.OperationalError, pymysql.OperationalError):
            return False
        return True

    def execute(self, sql, parameters=None):
        """Run and commit one statement, with `%s` for each parameter, and return its rows."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return list(cursor.fetchall()) if cursor.description else []

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.home)


def postgres_program(name):
    """`POSTGRES_BIN` in the environment names the folder of another version."""
    chosen = filter(None, [os.environ.get("POSTGRES_BIN")])
    return program(name, *chosen, *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))


class PostgresServer(DatabaseServer):
    scheme = "postgresql"

    def _install(self):
        data = self.home / "data"
        self._make_data(data)
        # Without fsync (-F) a commit still outlives the server, though not the machine.
        listen = ["-h", "127.0.0.1", "-p", self.port, "-k", ""]
        listen.append("--authentication-timeout=15")  # a shutdown waits for a client that says nothing
        return [postgres_program("postgres"), "-F", "-D", data, *listen, "-B", "16MB"]

    def _make_data(self, data):
        initdb, postgres = postgres_program("initdb"), postgres_program("postgres")
        login = ["--username", NAME, "--pwfile", self.write("password", PASSWORD), "--auth", "md5"]
        self.run(initdb, "--pgdata", data, "--no-sync", "--encoding", "UTF8", "--locale", "C", *login)
        setup = f"CREATE USER {OWNER} PASSWORD '{PASSWORD}'\nCREATE DATABASE {NAME} OWNER {OWNER}\n"
        self.run(postgres, "--single", "-F", "-D", data, "postgres", input=setup)

    def dump(self, *options):
        return self.run(postgres_program("pg_dump"), "--clean", "--if-exists", *options, self.url)

    def restore(self, dump, *options):
        self.run(postgres_program("psql"), "-X", "-v", "ON_ERROR_STOP=1", *options, self.url, input=dump)

    def connect(self, database=NAME, user=NAME):
        """A DB-API connection in autocommit mode."""
        return psycopg.connect(self.url, dbname=database, user=user, autocommit=True, connect_timeout=10)

    def _end(self, number, timeout):
        self.send(signal.SIGCONT)
        self.send(number)
        try:
            return self.popen.wait(timeout)
        finally:
            super().kill()

    def kill(self):
        """SIGQUIT is PostgreSQL's crash. After SIGKILL its backends would linger and block a restart."""
        if self.popen:
            self._end(signal.SIGQUIT, 30)

    def stop(self, timeout=30):
        """SIGTERM would wait for every client to leave."""
        return self._end(signal.SIGINT, timeout)


class PostgresCopy(PostgresServer):
    """A base backup of `source`, taken at construction. It starts as a replica, but for `recover_to`."""

    def __init__(self, folder, source):
        self._source = source
        super().__init__(folder)

    def _make_data(self, data):
        options = ["--checkpoint=fast", "--no-sync", "--write-recovery-conf"]
        self.run(postgres_program("pg_basebackup"), "-D", data, "-d", self._source.url, *options)

    def recover_to(self, restore_point):
        """Replay the source's log up to that point, and become a primary."""
        (self.home / "data/standby.signal").rename(self.home / "data/recovery.signal")
        self.command += [
            f"--restore-command=cp {self._source.home}/data/pg_wal/%f %p",
            f"--recovery-target-name={restore_point}",
            "--recovery-target-action=promote",
            "--hot-standby=off",
        ]

    def detach(self):
        """Receive nothing more, and so begin to lag."""
        self.execute("ALTER SYSTEM SET primary_conninfo = ''")
        self.execute("SELECT pg_reload_conf()")
        wait_until(lambda: not self.execute("SELECT 1 FROM pg_stat_wal_receiver"), "the replica to detach")

    def promote(self):
        assert self.execute("SELECT pg_promote()") == [(True,)]


class PgBouncer(Process):
    """In transaction mode, with one connection to `server` that all its clients share."""

    def __init__(self, folder, server):
        self.port = free_port()
        self.url = server.owner_url.replace(f":{server.port}/", f":{self.port}/")
        users = server.write(f"users-{self.port}", f'"{OWNER}" "{PASSWORD}"\n')
        settings = server.write(
            f"pgbouncer-{self.port}.ini",
            f"[databases]\n{NAME} = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = md5\nauth_file = {users}\npool_mode = transaction\ndefault_pool_size = 1\n",
        )
        super().__init__([program("pgbouncer"), settings], Path(folder) / "pgbouncer.log", **server._as_owner)

    def is_ready(self):
        return accepts(self.port)

    def __exit__(self, *_):
        self.kill()


class MariaDbServer(DatabaseServer):
    scheme = "mysql"

    def _install(self):
        server, install = program("mariadbd"), program("mariadb-install-db")
        options = ["--no-defaults", f"--datadir={self.home / 'data'}", f"--tmpdir={self.home}"]
        options += ["--innodb-log-file-size=8M", "--innodb-buffer-pool-size=16M", "--skip-name-resolve"]
        # Without fsync a commit still outlives the server, though not the machine.
        options += ["--debug-no-sync", "--innodb-flush-log-at-trx-commit=2"]
        self.run(install, *options, "--skip-test-db")
        setup = self.write(
            "setup.sql",
            f"CREATE DATABASE IF NOT EXISTS {NAME} CHARACTER SET utf8mb4;\n"
            f"GRANT ALL ON *.* TO {NAME}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;\n"
            f"GRANT ALL ON {NAME}.* TO {OWNER}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n",
        )
        listen = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.home / 'socket'}"]
        return [server, *options, *listen, f"--init-file={setup}"]

    def _client(self, name, *options, **more):
        login = ["--no-defaults", "-h127.0.0.1", f"-P{self.port}", f"-u{NAME}", f"-p{PASSWORD}"]
        return self.run(program(name), *login, *options, NAME, **more)

    def dump(self, *options):
        return self._client("mariadb-dump", "--single-transaction", *options)

    def restore(self, dump, *options):
        self._client("mariadb", *options, input=dump)

    def connect(self, user=NAME):
        """A DB-API connection in autocommit mode."""
        login = {"user": user, "password": PASSWORD, "database": NAME}
        options = {"autocommit": True, "read_timeout": 30, "ssl_disabled": True}  # TLS takes 0.1 s to set up
        return pymysql.connect(host="127.0.0.1", port=self.port, **login, **options)
