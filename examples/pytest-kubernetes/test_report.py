"""A test that was written for pytest-kubernetes on kind. The other three files of this folder move it."""


def test_the_report_is_printed(k8s):
    k8s.create()
    k8s.load_image("example.test/report:1")
    k8s.kubectl(["create", "job", "report", "--image=example.test/report:1"])
    k8s.wait("jobs/report", "condition=Complete")
    assert k8s.logs("jobs/report") == "42\n"
