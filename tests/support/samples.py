"""Sample documents and images, and what a model was shown of them."""

import base64
import json
import struct
import subprocess
from pathlib import Path

MAKER = Path(__file__).with_name("make_samples.py")
MAKE_IN_BOX = f"python3 - <<'END'\n{MAKER.read_text()}END"

# One white pixel.
BITMAP = b"BM" + struct.pack("<6I2H24x", 58, 0, 54, 40, 1, 1, 1, 24) + b"\xff\xff\xff\0"

EXAMINE = """
import json, sys, PIL.Image
image = PIL.Image.open(sys.stdin.buffer)
top = image.convert("L").getpixel((image.width - 1, 0))
print(json.dumps({"format": image.format, "mode": image.mode, "size": image.size, "top": top}))
"""


def make(folder):
    subprocess.run(["/usr/bin/python3", MAKER], cwd=folder, check=True)


def examine(url):
    """The format, mode, size and bytes of a data URL's image, and how light its top right is."""
    head, _, encoded = url.partition(";base64,")
    data = base64.b64decode(encoded)
    found = json.loads(subprocess.check_output(["/usr/bin/python3", "-c", EXAMINE], input=data))
    assert head == f"data:image/{found['format'].lower()}"
    return found | {"bytes": data}
