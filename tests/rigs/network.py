"""A network namespace joined to ours by a veth pair."""

import ipaddress
import random
import subprocess
from pathlib import Path

from tests.rigs.sandbox import run

TEST_RANGE = ipaddress.ip_network("198.18.0.0/15")  # reserved for network tests by RFC 2544
DROP_EVERYTHING = """
table inet silence {
    chain in { type filter hook input priority 0; iifname "eth0" drop; }
    chain out { type filter hook output priority 0; oifname "eth0" drop; }
}
"""


class Network:
    """Reaches this machine at `gateway` and the other test networks, and nothing else.

    The namespace has no name. It and its links vanish with the process that holds it.
    """

    def __init__(self):
        self._holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; read _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._holder.stdout.readline()
        self.pid = self._holder.pid
        number = self._add_link()
        link = f"farm{number}"
        self.gateway = str(TEST_RANGE[4 * number + 1])
        self.address = str(TEST_RANGE[4 * number + 2])
        Path(f"/proc/sys/net/ipv4/conf/{link}/forwarding").write_text("1")
        # The wide route keeps packets for a node that is gone away from the real network.
        ours = f"""address add {self.gateway}/30 dev {link}
            link set {link} up
            route add {TEST_RANGE} dev {link} metric {number + 1}"""
        theirs = f"""link set lo up
            address add {self.address}/30 dev eth0
            link set eth0 up
            route add {TEST_RANGE} via {self.gateway}"""
        run("ip", "-batch", "-", input=ours)
        run(*self.enter(), "ip", "-batch", "-", input=theirs)

    def _add_link(self):
        """The kernel refuses a name twice, which settles races between test processes."""
        for number in random.SystemRandom().sample(range(TEST_RANGE.num_addresses // 4), 20):
            peer = ["peer", "name", "eth0", "netns", self.pid]
            try:
                run("ip", "link", "add", f"farm{number}", "type", "veth", *peer)
            except RuntimeError as error:
                if "File exists" not in str(error):
                    raise
            else:
                return number
        raise RuntimeError(f"no free address in {TEST_RANGE}")

    def enter(self):
        return ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def drop_packets(self):
        run(*self.enter(), "nft", "-f", "-", input=DROP_EVERYTHING)

    def pass_packets(self):
        run(*self.enter(), "nft", "flush", "ruleset")

    def close(self):
        self._holder.communicate()
