"""What a box on an image gets from Cubby, though the image lacks it."""

from tests.support.box_link import BoxLink
from tests.support.root_image import make_root
from tests.support.service import Service


def test_an_image_has_the_services_zone_and_the_boxs_size(cubby):
    root = make_root(cubby.home / "root", "date")
    cubby.run("image", "add", "--state", cubby.home / "state", "tiny", root)
    flags = ("--box-memory", "100M")
    with Service(cubby, *flags, env={"TZ": "Asia/Tokyo"}) as service, BoxLink(service) as link:
        script = "date +%z; TZ=Asia/Dubai date +%z; cat /sys/fs/cgroup/memory.max"
        assert link.output("runner-a", script, image="tiny").split() == [
            "+0900",
            "+0400",
            str(100 << 20),
        ]
