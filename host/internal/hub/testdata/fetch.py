"""Fetches files with huggingface_hub: fetch.py ENDPOINT CACHE MODEL FILE... prints what it finds of each, and of the cache."""

import sys
from pathlib import Path

import huggingface_hub


def main() -> None:
    endpoint, cache, model, *names = sys.argv[1:]
    for name in names:
        found = huggingface_hub.try_to_load_from_cache(model, name, cache_dir=cache)
        if found is None:
            found = huggingface_hub.hf_hub_download(model, name, cache_dir=cache, endpoint=endpoint, token=False)
        print(name, Path(found).stat().st_size if isinstance(found, str) else "absent")
    scanned = huggingface_hub.scan_cache_dir(cache)
    print([(repo.repo_id, repo.nb_files, list(repo.refs)) for repo in scanned.repos], scanned.warnings)


if __name__ == "__main__":
    main()
