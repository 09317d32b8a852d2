"""Photos made from the freely licensed ones in scikit-image's wheel."""

import cv2
import numpy as np
import skimage.data

from personrec.photos.photo import Photo

ASTRONAUT = skimage.data.astronaut()
ASTRONAUT_FACE = (0.35, 0.12, 0.53, 0.35)
CAMERAMAN = np.repeat(skimage.data.camera()[..., None], 3, axis=2)
COFFEE = skimage.data.coffee()


def photo(pixels):
    return Photo(np.ascontiguousarray(pixels), pixels.shape[1], pixels.shape[0])


def people_in(extractor, pixels, user_boxes=()):
    return extractor.extract([photo(pixels)], [user_boxes])[0]


def resized(pixels, width, height):
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)


def hidden_face():
    pixels = ASTRONAUT.copy()
    pixels[60:180, 170:280] = pixels[20:50, 190:260].mean(axis=(0, 1))
    return pixels


def group(rows, columns, tile_px, size=(2016, 1512)):
    pixels = np.full((size[1], size[0], 3), 110, dtype=np.uint8)
    tile = resized(ASTRONAUT[20:220, 125:325], tile_px, tile_px)
    pixels[100:, 8:][: rows * tile_px, : columns * tile_px] = np.tile(tile, (rows, columns, 1))
    return pixels
