"""A real PostgreSQL and a real MariaDB, each with one empty database that `.url` names.

`kill()` is a crash and `stop()` a clean shutdown; after either, `start()` finds every commit again.
Leaving the `with` block deletes the data.
"""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
import pymysql

from tests.harness.processes import Process, free_port, program

NAME = "ringid"
PASSWORD = "test-password"


class DatabaseServer(Process):
    """The log goes to `folder`. The data does not: these servers refuse to run as root, and no other
    user may enter root's pytest folders."""

    scheme = ""

    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = f"{self.scheme}://{NAME}:{PASSWORD}@127.0.0.1:{self.port}/{NAME}"
        self.home = Path(tempfile.mkdtemp(prefix=f"ringid-{self.scheme}-"))
        self._as_owner = {"cwd": self.home}
        if os.geteuid() == 0:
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

    def _run(self, *command, **options):
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=120, **self._as_owner, **options
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")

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


class PostgresServer(DatabaseServer):
    scheme = "postgresql"

    def _install(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb, postgres = program("initdb", *debian), program("postgres", *debian)
        data = self.home / "data"
        login = ["--username", NAME, "--pwfile", self.write("password", PASSWORD), "--auth", "password"]
        self._run(initdb, "--pgdata", data, "--no-sync", "--encoding", "UTF8", "--locale", "C", *login)
        self._run(postgres, "--single", "-F", "-D", data, "postgres", input=f"CREATE DATABASE {NAME}\n")
        # Without fsync (-F) a commit still outlives the server, though not the machine.
        return [postgres, "-F", "-D", data, "-h", "127.0.0.1", "-p", self.port, "-k", "", "-B", "16MB"]

    def connect(self):
        """A DB-API connection in autocommit mode."""
        return psycopg.connect(self.url, autocommit=True, connect_timeout=10)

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


class MariaDbServer(DatabaseServer):
    scheme = "mysql"

    def _install(self):
        server, install = program("mariadbd"), program("mariadb-install-db")
        options = ["--no-defaults", f"--datadir={self.home / 'data'}", f"--tmpdir={self.home}"]
        options += ["--innodb-log-file-size=8M", "--innodb-buffer-pool-size=16M", "--skip-name-resolve"]
        # Without fsync a commit still outlives the server, though not the machine.
        options += ["--debug-no-sync", "--innodb-flush-log-at-trx-commit=2"]
        self._run(install, *options, "--skip-test-db")
        setup = self.write(
            "setup.sql",
            f"CREATE DATABASE IF NOT EXISTS {NAME} CHARACTER SET utf8mb4;\n"
            f"GRANT ALL ON *.* TO {NAME}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;\n",
        )
        listen = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.home / 'socket'}"]
        return [server, *options, *listen, f"--init-file={setup}"]

    def connect(self):
        """A DB-API connection in autocommit mode."""
        login = {"user": NAME, "password": PASSWORD, "database": NAME}
        return pymysql.connect(host="127.0.0.1", port=self.port, autocommit=True, read_timeout=30, **login)
