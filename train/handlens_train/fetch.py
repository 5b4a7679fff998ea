"""Downloads training data; no other module here uses the network directly."""

import http.client
import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from handlens.core.errors import HandlensError
from handlens.core.files import write_atomically
from handlens_train.progress import show_progress

RRUFF_URL = "https://www.rruff.net/zipped_data_files/raman"
RRUFF_SETS = ("excellent_unoriented", "fair_unoriented")
TIMEOUT_SECONDS = 60  # without any data received
MAX_BYTES = 2 * 2**30


def fetch_rruff(folder: Path, sets: Sequence[str] = RRUFF_SETS, url: str = RRUFF_URL) -> list[Path]:
    """Download RRUFF's zip files into `folder`, atomically. Existing files are kept."""
    if not url.startswith(("https://", "http://")):
        raise HandlensError(f"{url} is not an http:// or https:// URL")
    paths = [folder / f"{Path(name).stem}.zip" for name in sets]
    for path in paths:
        if not path.exists():
            write_atomically(path, _download_zip(f"{url.rstrip('/')}/{path.name}"))
    return paths


def _download_zip(url: str) -> bytes:
    content = io.BytesIO()
    try:
        with (
            urlopen(Request(url, headers={"User-Agent": "handlens"}), timeout=TIMEOUT_SECONDS) as response,
            show_progress(url.rpartition("/")[2], response.length) as advance,
        ):
            while chunk := response.read(2**20):
                advance(steps=content.write(chunk))
                if content.tell() > MAX_BYTES:
                    raise HandlensError(f"{url} is larger than {MAX_BYTES >> 30} GB")
    except (OSError, http.client.HTTPException) as error:
        if isinstance(error, HTTPError):  # It holds the open response.
            error.close()
        raise HandlensError(f"can't download {url}: {error}") from error
    if not zipfile.is_zipfile(content):
        raise HandlensError(f"{url} did not return a whole zip file; try again")
    return content.getvalue()
