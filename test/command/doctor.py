"""In a guest: breaks one thing at a time, and runs the commands that doctor gives to mend it."""

import os
import socket
import struct
from pathlib import Path
from subprocess import PIPE

from harness import PATIENCE, PATIENT, Case, main, shell

ROCE, IWARP, PLAIN = (os.environ[f"{name}_ADDR"] for name in ("ROCE", "IWARP", "PLAIN"))
UNPRIVILEGED = "setpriv", "--bounding-set=-all", "--inh-caps=-all"


def hiding(*folders):
    mounts = "".join(f"mount -t tmpfs none {each}; " for each in folders)
    return "unshare", "-m", "sh", "-ec", mounts + 'exec "$@"', "sh"


def showing(file, line):
    """A file of sysfs reads as `line`."""
    script = f'fake=$(mktemp); echo "{line}" >"$fake"; mount --bind "$fake" {file}; exec "$@"'
    return "unshare", "-m", "sh", "-ec", script, "sh"


class Doctor(Case):
    def report(self, status, *address, under=()):
        return self.start("doctor", "--json", *PATIENT, *address, under=under).finish(status).json

    def finding(self, code, *address, severity="problem", under=()):
        """The only one."""
        findings = self.report(int(severity == "problem"), *address, under=under)["findings"]
        self.assertEqual([(each["code"], each["severity"]) for each in findings], [(code, severity)])
        return findings[0]

    def expect_cure(self, finding, *address, under=()):
        shell("\n".join(finding["fix"]))
        report = self.report(0, *address, under=under)
        self.assertEqual(report["findings"], [])
        return report

    def spare_interface(self):
        shell("ip link add spare up type dummy; ip address add 192.0.5.1/24 dev spare")

    def remove_spare(self, device):
        shell(f"rdma link delete {device} || true; ip link delete spare")

    def test_a_healthy_machine(self):
        for address, name, transport, interface in (
            (ROCE, "rxe0", "RoCE", "eth0"),
            (IWARP, "siw0", "iWARP", "eth1"),
        ):
            report = self.report(0, f"::ffff:{address}")
            self.assertEqual((report["ok"], report["findings"]), (True, []))
            expected = dict(host=address, interface=interface, source=address, device=name)
            self.assertEqual(report["address"], expected)
            self.assertEqual(report["self_connects"], [dict(address=address, device=name, ok=True)])
            (device,) = [each for each in report["devices"] if each["name"] == name]
            (port,) = device["ports"]
            self.assertEqual((port["transport"], port["state"]), (transport, "active"))
            self.assertEqual([each["name"] for each in port["interfaces"]], [interface])
            self.assertIn(f"{address}/24", port["interfaces"][0]["addresses"])
            self.assertEqual((port["active_mtu"], port["interfaces"][0]["mtu"]), (4096, 9000))
            self.assertEqual("atomics" in port["capabilities"]["features"], name == "rxe0")
            self.expect_a_stream_to_lock(address, device["locked_by_a_stream"])
        text = self.start("doctor", *PATIENT, os.environ["ROCE_ADDR6"]).finish().output
        self.assertRegex(text, f"(?s)device rxe0.*{ROCE}/24.*device siw0.*on rxe0\n\nno problem")
        self.assertTrue(text.endswith("run: rdmasio selftest\n"), text)
        tried = {each["address"]: each["ok"] for each in self.report(0)["self_connects"]}
        ipv6 = os.environ["ROCE_ADDR6"], os.environ["IWARP_ADDR6"]
        self.assertEqual(tried, dict.fromkeys((ROCE, IWARP, *ipv6), True))
        self.assertIn("MTU 4096\n    interface eth0, MTU 9000: ", text)

    def expect_a_stream_to_lock(self, address, size):
        server = self.start("cat", "-l", f"{address}:0", stdin=PIPE)
        client = self.start("cat", *PATIENT, server.address, stdin=self.file_with(b"hello"))
        server.wait_for("hello")
        status = Path(f"/proc/{client.child.pid}/status").read_text()
        self.assertRegex(status, rf"VmPin:\s+{size // 1024} kB")

    def test_a_node_guid_of_zero_beside_a_device_like_efa(self):
        zero = showing("/sys/class/infiniband/rxe0/node_guid", "0000:0000:0000:0000")
        efa = showing("/sys/class/infiniband/siw0/node_type", "7: unspecified")
        report = self.report(1, under=zero + efa)
        codes = [each["code"] for each in report["findings"]]
        self.assertEqual(codes, ["no_node_guid", "unsupported_device"])
        (port,) = report["devices"][1]["ports"]
        self.assertEqual((port["transport"], port["capabilities"]), ("unsupported", None))

    def test_a_device_that_does_not_open(self):
        (node,) = [
            each.parent.name
            for each in Path("/sys/class/infiniband_verbs").glob("*/ibdev")
            if each.read_text() == "rxe0\n"
        ]
        broken = showing(f"/dev/infiniband/{node}", "")
        failing = self.finding("device_failure", IWARP, severity="warning", under=broken)
        self.assertIn("rxe0 is failing: cannot open it", failing["message"])

    def test_no_device_behind_an_address(self):
        self.spare_interface()
        self.addCleanup(self.remove_spare, "rxe1")
        self.assertIn("eth2", self.finding("no_device_for_address", f"[::ffff:{PLAIN}]:1")["message"])
        missing = self.finding("no_device_for_address", "192.0.5.2")
        self.assertEqual(self.expect_cure(missing, "192.0.5.2")["address"]["device"], "rxe1")

    def test_a_port_that_is_down(self):
        for kind in "rxe", "siw":
            self.spare_interface()
            self.addCleanup(self.remove_spare, "spare0")
            shell(f"rdma link add spare0 type {kind} netdev spare; ip link set spare down")
            self.finding("port_down", severity="warning")
            self.expect_cure(self.finding("port_down", "192.0.5.2"), "192.0.5.2")
            self.doCleanups()

    def spare_soft_roce(self):
        self.spare_interface()
        self.addCleanup(self.remove_spare, "spare0")
        shell("rdma link add spare0 type rxe netdev spare")

    def test_a_gsi_queue_pair_in_error(self):
        self.spare_soft_roce()
        shell("ip link set spare down; ip link set spare up")
        report = self.start("doctor", "--json", "-W", 1, "192.0.5.1").finish(1).json
        self.assertEqual([each["ok"] for each in report["self_connects"]], [False])
        (failed,) = report["findings"]
        self.assertEqual(failed["code"], "gsi_failed")
        self.expect_cure(failed, "192.0.5.1")

    def test_a_macvlan_above_soft_roce(self):
        # two_guests.py shows that the cure is needed, and works, between machines.
        self.spare_soft_roce()
        shell("ip link add upper link spare up type macvlan; ip address add 192.0.6.1/24 dev upper")
        stacked = self.finding("stacked_interface", "192.0.6.1")
        self.assertEqual(self.expect_cure(stacked, "192.0.6.1")["address"]["device"], "rxe_upper")
        shell("rdma link delete rxe_upper")

    def test_a_network_namespace(self):
        self.spare_soft_roce()
        owner = self.spawn("unshare", "--net", "sh", "-c", "echo made; exec sleep 1000")
        owner.wait_for("made")
        inside = "nsenter", f"--net=/proc/{owner.child.pid}/ns/net"
        shell(f"ip link add upper link spare netns {owner.child.pid} type macvlan")
        self.addCleanup(shell, "rdma link delete siw1; rdma link delete siw2")
        script = """
            ip link set lo up; ip link set upper up; ip address add 192.0.6.1/24 dev upper
            ip link add eth0 up type dummy; ip address add 192.0.7.1/24 dev eth0
            ip link add own up type dummy; ip address add 192.0.8.1/24 dev own
            rdma link add own0 type rxe netdev own"""
        shell(script, inside)

        def problem(address):
            findings = self.report(1, address, under=inside)["findings"]
            (only,) = [each for each in findings if each["severity"] == "problem"]
            return only

        # A connect from here would leave the device outside unable to connect.
        self.assertEqual(problem("192.0.6.1")["code"], "wrong_namespace")
        selftest = self.start("selftest", "192.0.6.1", under=inside).finish(1)
        self.assertIn("only in the initial network namespace", selftest.output)
        self.report(0, "192.0.5.1")

        def expect_cure(address, code):
            found = problem(address)
            self.assertEqual(found["code"], code)
            shell("\n".join(found["fix"]), inside)
            (attempt,) = self.report(0, address, under=inside)["self_connects"]
            self.assertTrue(attempt["ok"])

        expect_cure("192.0.7.1", "no_device_for_address")  # It is not the eth0 of rxe0.
        expect_cure("192.0.8.1", "wrong_namespace")

    def test_two_adapters_in_one_subnet(self):
        # The test asks in ARP from the far end of their link, as another machine would.
        self.addCleanup(shell, "ip link delete far; ip rule delete from 192.0.5.2 || true")
        shell("""
            ip link add far arp off up type veth peer name near; ip link set near arp off up
            for n in 1 2; do
              ip link add nic$n link near address 02:00:00:00:00:0$n type macvlan
              ip link set nic$n arp on up; ip address add 192.0.5.$n/24 dev nic$n
              rdma link add nic$n type rxe netdev nic$n
            done
            ip address add 192.0.6.1/24 dev nic1; ip address add 192.0.7.2/24 dev nic2""")
        self.addCleanup(shell, "rdma link delete nic1; rdma link delete nic2")
        self.assertEqual(self.who_claims("192.0.5.2"), {1, 2})
        self.assertIn("nic2 claims", self.finding("shared_subnet", "192.0.5.1")["message"])

        shell("sysctl -q net.ipv4.conf.nic{1,2}.rp_filter=1")
        self.assertEqual(self.who_claims("192.0.5.2"), {1})
        shared = self.finding("shared_subnet", "192.0.5.2")
        self.assertRegex(shared["message"], "nic1 claims .*rp_filter on nic2")
        self.expect_cure(shared)
        self.assertEqual([self.who_claims(f"192.0.5.{n}") for n in (1, 2)], [{1}, {2}])

    def who_claims(self, address):
        """The answers to two questions that follow show that all have come."""
        arp = 0x0806
        with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(arp)) as far:
            far.settimeout(PATIENCE)
            far.bind(("far", arp))
            own, last = far.getsockname()[4], {"192.0.6.1", "192.0.7.2"}
            for target in address, *last:
                asker, asked = (socket.inet_aton(each) for each in (target + "0", target))
                question = struct.pack("!HHBBH6s4s6x4s", 1, 0x0800, 6, 4, 1, own, asker, asked)
                far.sendto(question, ("far", arp, 0, 0, b"\xff" * 6))
            claims = set()
            while last:
                kind, number, sender = struct.unpack_from("!6xH5xB4s", far.recv(100))
                last.discard(socket.inet_ntoa(sender))
                if kind == 2 and socket.inet_ntoa(sender) == address:
                    claims.add(number)
            return claims

    def test_no_route(self):
        self.finding("no_route", "192.0.6.1")
        self.assertEqual(self.finding("host_not_found", f"{ROCE}:no-such-service")["fix"], [])

    def test_no_permission(self):
        node = "/dev/infiniband/rdma_cm"
        self.addCleanup(os.chmod, node, os.stat(node).st_mode)
        os.chmod(node, 0)
        plenty = "prlimit", "--memlock=unlimited", *UNPRIVILEGED
        self.expect_cure(self.finding("no_permission", ROCE, under=plenty), ROCE, under=plenty)

    def test_a_device_file_that_no_mode_can_open(self):
        script = 'mount --bind -o nodev /dev/infiniband /dev/infiniband; exec "$@"'
        findings = self.report(1, under=("unshare", "-m", "sh", "-ec", script, "sh"))["findings"]
        self.assertEqual([(each["code"], each["fix"]) for each in findings], [("no_permission", [])] * 3)

    def test_a_module_that_is_not_loaded(self):
        missing = self.finding("module_not_loaded", under=hiding("/sys/class/misc"))
        self.assertEqual(missing["fix"], ["modprobe rdma_ucm"])

    def test_a_container_without_the_device_files(self):
        findings = self.report(1, under=hiding("/dev/infiniband"))["findings"]
        self.assertEqual([each["code"] for each in findings], ["no_device_file"] * 3)

    def test_a_low_locked_memory_limit(self):
        low = "prlimit", "--memlock=65536"
        self.assertIn("64 KiB", self.finding("locked_memory_low", under=low + UNPRIVILEGED)["message"])
        self.assertIsNone(self.report(0, under=low)["locked_memory_limit"])  # Root is exempt.


main()
