"""Prints a line for each histogram and image that TensorBoard's loader finds in a run directory."""

import sys
import zlib

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def first_pixel(png: bytes, channels: int) -> list[int]:
    """No filter of PNG changes the first pixel, which follows the byte that names the filter."""
    data = png[png.index(b"IDAT") + 4 :]
    return list(zlib.decompressobj().decompress(data)[1 : 1 + channels])


def main(directory: str) -> None:
    events = EventAccumulator(directory, size_guidance={"histograms": 0, "images": 0}, purge_orphaned_data=False)
    events.Reload()
    for tag in sorted(events.Tags()["histograms"]):
        for point in events.Histograms(tag):
            h = point.histogram_value
            filled = [round(limit, 2) for limit, count in zip(h.bucket_limit, h.bucket, strict=True) if count]
            print(tag, point.step, h.min, h.max, h.num, h.sum, filled)
    for tag in sorted(events.Tags()["images"]):
        for image in events.Images(tag):
            pixel = first_pixel(image.encoded_image_string, 3 if "colour" in tag else 1)
            print(tag, image.step, image.height, image.width, pixel)


if __name__ == "__main__":
    main(sys.argv[1])
