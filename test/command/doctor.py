"""In a guest: breaks one thing at a time, and runs the commands that doctor gives to mend it."""

import os
from pathlib import Path
from subprocess import PIPE

from harness import PATIENT, Case, main, shell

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
            report = self.report(0, address)
            self.assertEqual((report["ok"], report["findings"]), (True, []))
            expected = dict(host=address, interface=interface, source=address, device=name)
            self.assertEqual(report["address"], expected)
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
        self.assertIn("eth2", self.finding("no_device_for_address", PLAIN)["message"])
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

    def test_no_route(self):
        self.finding("no_route", "192.0.6.1")

    def test_no_permission(self):
        node = "/dev/infiniband/rdma_cm"
        self.addCleanup(os.chmod, node, os.stat(node).st_mode)
        os.chmod(node, 0)
        plenty = "prlimit", "--memlock=unlimited", *UNPRIVILEGED
        self.expect_cure(self.finding("no_permission", ROCE, under=plenty), ROCE, under=plenty)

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
