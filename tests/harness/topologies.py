"""Redis as it is deployed: with a password and TLS, under Sentinel, and as a Cluster. All on loopback."""

from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote

import trustme
from redis import RedisError

from tests.harness.network import STRANDED, Network
from tests.harness.processes import Process, accepts, free_port, program, wait_until
from tests.harness.servers import RedisServer

PASSWORD = "hunter2/@:?#x"
SENTINEL_PASSWORD = "hunter3&+="
SERVICE = "ids"
SLOTS = 16_384
STRANDED_USER = ("user", STRANDED, "on", "nopass", "~*", "+@all")


class Certificates:
    """A CA, and one certificate for 127.0.0.1 that servers and clients both present."""

    def __init__(self, folder, **validity):
        self.ca, self.cert, self.key = (Path(folder) / f"{name}.pem" for name in ("ca", "cert", "key"))
        authority = trustme.CA()
        issued = authority.issue_cert("127.0.0.1", **validity)
        authority.cert_pem.write_to_path(self.ca)
        issued.cert_chain_pems[0].write_to_path(self.cert)
        issued.private_key_pem.write_to_path(self.key)
        self.options = {"ssl_ca_certs": self.ca, "ssl_certfile": self.cert, "ssl_keyfile": self.key}
        self.query = "&".join(f"{name}={quote(str(path))}" for name, path in self.options.items())


class SecuredRedis(RedisServer):
    """It wants a password and, given `tls`, speaks only TLS and wants a client certificate too."""

    password = PASSWORD

    def __init__(self, folder, tls, *options):
        port, self.tls = free_port(), tls
        if tls:
            options += ("--port", 0, "--tls-port", port, "--tls-replication", "yes")
            options += ("--tls-ca-cert-file", tls.ca, "--tls-cert-file", tls.cert, "--tls-key-file", tls.key)
        super().__init__(folder, "--requirepass", self.password, *options, port=port)
        self.url, self.public_port = url_of("", [port], tls), port

    def join(self, network):
        """Call this before it starts."""
        self.name = network.new_name()
        self.public_port = network.expose(self.name, self.port)
        self.configure("bind-source-addr", self.name)
        self.configure(*STRANDED_USER)
        self._announce()

    def _announce(self):
        for role in ("replica", "cluster"):
            self.configure(f"{role}-announce-ip", "127.0.0.1")
            self.configure(f"{role}-announce-port", self.public_port)

    def configure(self, name, *values):
        self.command += [f"--{name}", *map(str, values)]

    def client(self, **options):
        tls = {"ssl": True, **self.tls.options} if self.tls else {}
        return super().client(password=self.password, protocol=2, **tls, **options)

    def replication(self):
        return self.call("INFO", "replication")


class Sentinel(SecuredRedis):
    password = SENTINEL_PASSWORD

    def __init__(self, folder, tls, primary, quorum):
        super().__init__(folder, tls)
        self._config = self.folder / "sentinel.conf"
        self._config.write_text(
            f"sentinel monitor {SERVICE} 127.0.0.1 {primary.public_port} {quorum}\n"
            f'sentinel auth-pass {SERVICE} "{PASSWORD}"\n'
            f"sentinel down-after-milliseconds {SERVICE} 1500\n"
            f"sentinel failover-timeout {SERVICE} 3000\n"
        )
        save = self.command.index("--save")
        del self.command[save : save + 2]
        self.command[1:1] = [str(self._config), "--sentinel"]

    def _announce(self):
        self.configure("sentinel announce-ip", "127.0.0.1")
        self.configure("sentinel announce-port", self.public_port)

    def configure(self, name, *values):
        with self._config.open("a") as config:
            print(name, *values, file=config)

    def named_port(self):
        return int(self.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE)[1])

    def knows_a_sound_replica(self):
        replicas = self.call("SENTINEL", "REPLICAS", SERVICE)
        return any("slave" in fields and "ok" in fields for fields in replicas)


class Twemproxy(Process):
    def __init__(self, folder, redis):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        config = Path(folder) / "nutcracker.yml"
        config.write_text(
            f"ids:\n  listen: 127.0.0.1:{self.port}\n  redis: true\n"
            f"  servers:\n    - 127.0.0.1:{redis.port}:1\n"
        )
        command = [program("nutcracker"), "-c", config, "-a", "127.0.0.1", "-s", free_port()]
        super().__init__(command, Path(folder) / "nutcracker.log")

    def is_ready(self):
        return accepts(self.port)


def stranded(url):
    return url.replace("//:", f"//{STRANDED}:").replace(
        "sentinel_", f"sentinel_username={STRANDED}&sentinel_"
    )


def url_of(mode, ports, tls):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    url = f"redis{'s' if tls else ''}{mode}://:{quote(PASSWORD, safe='')}@{hosts}"
    query = [tls.query] if tls else []
    if mode == "+sentinel":
        url += f"/{SERVICE}/2"
        query.append(f"sentinel_password={quote(SENTINEL_PASSWORD)}")
    return f"{url}?{'&'.join(query)}" if query else url


class Topology(ExitStack):
    """`primary` holds the default namespace, `replica` follows it, and `guides` are the URL's hosts."""

    def __init__(self, folder, tls=None, can_split=False):
        super().__init__()
        self._folder, self._tls = folder, tls
        self._network = Network() if can_split else None

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            if self._network:
                self.enter_context(self._network)
            self._build()
            on_failure.pop_all()
        return self

    def _new(self, *options):
        options += ("--masterauth", PASSWORD, "--repl-diskless-sync-delay", 0)
        return self._joined(SecuredRedis(self._folder, self._tls, *options))

    def _joined(self, server):
        if self._network:
            server.join(self._network)
        return server

    def strand(self, *servers):
        """Cut these, and the clients that use a `stranded` URL, off from the rest. With none, mend that."""
        self._network.apart = {STRANDED, *(server.name for server in servers)} if servers else set()

    def await_replica(self):
        """Redis streams writes to a replica only once that has acknowledged its first copy."""

        def confirms():
            with self.primary.client(single_connection_client=True) as client:
                client.set("{ringid:default}probe", 1)
                client.delete("{ringid:default}probe")
                return client.wait(1, 200)

        wait_until(confirms, "the replica")

    def cut_off_replica(self):
        """It stays up, and can be promoted, but gets no more writes."""
        self.replica.call("CONFIG", "SET", "masterauth", "wrong")
        self.primary.call("CLIENT", "KILL", "TYPE", "replica")

    def await_promotion(self):
        def is_promoted():
            with suppress(RedisError):  # Sentinel drops the clients of the server that it promotes
                return self.replica.replication()["role"] == "master"

        wait_until(is_promoted, "the failover", 90)


class WithSentinel(Topology):
    def __init__(self, folder, tls=None, sentinels=3, can_split=False):
        super().__init__(folder, tls, can_split)
        self._count = sentinels

    def _build(self):
        self.primary = self.enter_context(self._new())
        self.replica = self.enter_context(self._new("--replicaof", "127.0.0.1", self.primary.public_port))
        self.await_replica()
        quorum = self._count // 2 + 1
        self.guides = [
            self.enter_context(self._joined(Sentinel(self._folder, self._tls, self.primary, quorum)))
            for _ in range(self._count)
        ]
        wait_until(lambda: all(map(self._is_settled, self.guides)), "the Sentinels")
        self.url = url_of("+sentinel", [guide.public_port for guide in self.guides], self._tls)

    def _is_settled(self, guide):
        knows_the_others = len(guide.call("SENTINEL", "SENTINELS", SERVICE)) == self._count - 1
        return knows_the_others and guide.knows_a_sound_replica()

    def swap_roles(self):
        """After a failover, do at once what Sentinel does some seconds later."""
        self.primary, self.replica = self.replica, self.primary
        port = self.primary.public_port
        wait_until(lambda: all(guide.named_port() == port for guide in self.guides), "the Sentinels")
        self.replica.call("REPLICAOF", "127.0.0.1", port)
        self.await_replica()


class WithCluster(Topology):
    """Three primaries, since a failover needs the votes of most of them."""

    def _build(self):
        options = ["--cluster-enabled", "yes", "--cluster-node-timeout", 1500]
        options += ["--cluster-replica-validity-factor", 0, *(["--tls-cluster", "yes"] if self._tls else [])]
        buses = [free_port() for _ in range(4)]
        servers = [self._new(*options, "--cluster-port", bus) for bus in buses]
        for index, server in enumerate(servers):
            if self._network:
                buses[index] = self._network.expose(server.name, buses[index])
                server.configure("cluster-announce-bus-port", buses[index])
            self.enter_context(server)
        *self.guides, self.replica = servers
        for index, server in enumerate(self.guides):
            server.call("CLUSTER", "ADDSLOTSRANGE", SLOTS * index // 3, SLOTS * (index + 1) // 3 - 1)
            server.call("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
        for index, server in enumerate(servers):
            for other, bus in zip(servers[:index], buses, strict=False):
                server.call("CLUSTER", "MEET", "127.0.0.1", other.public_port, bus)
        self.primary = self.guides[self.replica.call("CLUSTER", "KEYSLOT", "ringid:default") * 3 // SLOTS]
        wait_until(self._replicate, "the replica to meet its primary")
        wait_until(lambda: all(map(self._is_settled, servers)), "the cluster")
        self.await_replica()
        self.url = url_of("+cluster", [guide.public_port for guide in self.guides], self._tls)

    def _replicate(self):
        with suppress(RedisError):
            return self.replica.call("CLUSTER", "REPLICATE", self.primary.call("CLUSTER", "MYID"))

    def _is_settled(self, server):
        return "slave" in server.call("CLUSTER", "NODES") and "state:ok" in server.call("CLUSTER", "INFO")
