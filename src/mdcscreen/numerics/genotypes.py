"""Genotypes packed at two bits per sample, and per-genotype sums computed from the packed bits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Genotypes, Indices
from mdcscreen.numerics.simd.access import allocate_tiles, load, store
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.simd.lanes import LANES, broadcast_scalar

# The count of the first allele for each of PLINK's two-bit codes.
_COUNT_BY_CODE = np.array([2, Genotypes.MISSING, 1, 0], dtype=np.int8)
_CODES_BY_BYTE = np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3
_COUNTS_BY_BYTE = _COUNT_BY_CODE[_CODES_BY_BYTE].view(np.int32).ravel()  # four int8 per item
_EVEN_BITS = np.uint64(0x5555555555555555)
_ONE = np.uint64(1)
# A 64-bit word of a bit plane interleaves 32 samples with the next 32.
_SAMPLE_BY_BIT = np.arange(64) // 2 + np.arange(64) % 2 * 32
# Heuristic: the accumulators of this many variants (32 kB) stay in the CPU cache.
_VARIANTS_PER_BATCH = 512
# The indices of the bit planes.
MISSING, ONE_COPY, TWO_COPIES = range(3)


@dataclass(frozen=True)
class PackedGenotypes:
    """Allele counts in PLINK's .bed encoding. Supports `[rows]` and `[rows, columns]` indexing."""

    packed: Array  # [variant, byte]; a byte holds four samples, the first in its low bits
    row_indices: Indices  # the selected samples, without duplicates

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of selected samples and of variants."""
        return len(self.row_indices), len(self.packed)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return replace(self, packed=self.packed[key[1]])[key[0]]
        row_indices = self.row_indices[key]
        if isinstance(key, slice) or np.bincount(row_indices).max() == 1:
            return replace(self, row_indices=row_indices)
        return self.unpack()[key]

    def unpack(self) -> Genotypes:
        """Return the allele counts as int8, with shape [sample, variant]."""
        counts = _COUNTS_BY_BYTE.take(self.packed, mode="wrap").view(np.int8)
        return np.asarray(counts.take(self.row_indices, axis=1)).T.view(Genotypes)

    def toarray(self) -> Array:
        """Return the allele counts as float32, with NaN for missing values."""
        counts = self.unpack().view(np.ndarray)
        return np.where(counts == Genotypes.MISSING, np.float32("nan"), counts)


def pack_genotypes(counts: Array) -> tuple[PackedGenotypes, Array]:
    """Pack one-byte `counts`. Also return the mask of columns with only 0, 1, 2 and missing."""
    row_count, column_count = counts.shape
    is_column_major = abs(counts.strides[0]) < abs(counts.strides[1])
    padded_shape = (-(-row_count // 4) * 4, column_count)
    codes = np.zeros(padded_shape, np.uint8, order="F" if is_column_major else "C")
    codes[:row_count] = counts.view(np.uint8, np.ndarray)
    is_genotype = codes.max(axis=0) < 3
    if isinstance(counts, Genotypes) and not is_genotype.all():
        is_missing = codes == np.int8(Genotypes.MISSING).view(np.uint8)
        is_genotype = ((codes < 3) | is_missing).all(axis=0)
        codes |= is_missing.view(np.uint8) * np.uint8(2)  # the low two bits become 3
    codes &= 3
    if is_column_major:
        # The multiplication moves the low two bits of four bytes into the top byte.
        packed = (codes.T.view("<u4") * np.uint32(0x01041040) >> 24).astype(np.uint8)
    else:
        packed = (codes[::4] + codes[1::4] * 4 + codes[2::4] * 16 + codes[3::4] * 64).T
    plink_codes = ~(packed ^ (packed >> 1 & 0x55))  # maps 0, 1, 2, 3 to 3, 2, 0, 1
    return PackedGenotypes(plink_codes, np.arange(row_count)), is_genotype


class BitPlanes:
    """One bit per sample and variant in each of the planes `MISSING`, `ONE_COPY`, `TWO_COPIES`."""

    def __init__(self, genotypes: PackedGenotypes) -> None:
        row_count, variant_count = genotypes.shape
        byte_count = genotypes.packed.shape[1]
        word_count = -(-byte_count // 16)
        padded = np.empty((variant_count, 16 * word_count), np.uint8)
        padded[:, :byte_count] = genotypes.packed
        row_by_sample = np.full(64 * word_count, -1)
        row_by_sample[genotypes.row_indices] = np.arange(row_count)
        self.row_by_bit = row_by_sample.reshape(word_count, 64).take(_SAMPLE_BY_BIT, axis=1)
        selected_bits = np.packbits(self.row_by_bit >= 0, bitorder="little").view("<u8")
        self.planes, self.sample_counts = _split_planes(padded.view("<u8"), selected_bits)

    def sum_marked_rows(self, plane_index: int, row_vectors: Floats) -> Floats:
        """Sum `row_vectors` over the samples whose bit is set in a plane, as [vector, variant]."""
        if not self.sample_counts[plane_index].any():
            return np.zeros((len(row_vectors), self.sample_counts.shape[1]))
        return _sum_marked_rows(self.planes[plane_index], self.row_by_bit, row_vectors)

    def find_marked_rows(self, plane_index: int) -> tuple[Indices, Indices]:
        """List the rows whose bit is set in a plane: where each variant's start, and the rows."""
        starts = np.concatenate([[0], self.sample_counts[plane_index].cumsum()]).astype(np.intp)
        return starts, _list_marked_rows(self.planes[plane_index], self.row_by_bit, starts[-1])


@compiled
def _list_marked_rows(plane: Array, row_by_bit: Indices, marked_count: int) -> Indices:
    row_indices = np.empty(marked_count, np.intp)
    position = 0
    for variant in range(len(plane)):
        for word in range(plane.shape[1]):
            bits = plane[variant, word]
            for _ in range(_count_bits(bits)):
                # Subtracting 1 clears the lowest set bit, and sets the bits below it.
                row_indices[position] = row_by_bit[word, _count_bits(~bits & (bits - _ONE))]
                bits &= bits - _ONE
                position += 1
    return row_indices


@compiled
def _split_planes(codes: Array, selected_bits: Array) -> tuple[Array, Floats]:
    """Return the planes as [plane, variant, word], and their bit counts as [plane, variant]."""
    word_count = len(selected_bits)
    planes = np.empty((3, len(codes), word_count), np.uint64)
    sample_counts = np.empty((3, len(codes)))
    for variant in range(len(codes)):
        for word in range(word_count):
            first_half = codes[variant, 2 * word]
            second_half = codes[variant, 2 * word + 1]
            low_bits = first_half & _EVEN_BITS | (second_half & _EVEN_BITS) << _ONE
            high_bits = first_half >> _ONE & _EVEN_BITS | second_half & ~_EVEN_BITS
            planes[MISSING, variant, word] = low_bits & ~high_bits & selected_bits[word]
            planes[ONE_COPY, variant, word] = high_bits & ~low_bits & selected_bits[word]
            planes[TWO_COPIES, variant, word] = ~(high_bits | low_bits) & selected_bits[word]
        for plane_index in range(3):
            bit_count = np.uint64(0)
            for word in range(word_count):
                bit_count += _count_bits(planes[plane_index, variant, word])
            sample_counts[plane_index, variant] = bit_count
    return planes, sample_counts


@inlined
def _count_bits(word: np.uint64) -> np.uint64:
    """Count the set bits. LLVM recognizes this idiom and emits one popcount instruction."""
    pair_mask = np.uint64(0x3333333333333333)
    word = word - (word >> _ONE & _EVEN_BITS)
    word = (word & pair_mask) + (word >> np.uint64(2) & pair_mask)
    word = word + (word >> np.uint64(4)) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return word * np.uint64(0x0101010101010101) >> np.uint64(56)


@compiled
def _sum_marked_rows(plane: Array, row_by_bit: Indices, row_vectors: Floats) -> Floats:
    """Multiply by the method of Four Russians: one table lookup per four samples.

    Each lane holds one of eight row vectors.
    """
    variant_count, word_count = plane.shape
    sums = np.empty((len(row_vectors), variant_count))
    subset_sums = allocate_tiles(1, 256)[0]
    totals = allocate_tiles(1, _VARIANTS_PER_BATCH)[0]
    for first_vector in range(0, len(row_vectors), LANES):
        vectors = row_vectors[first_vector : first_vector + LANES]
        for first_variant in range(0, variant_count, _VARIANTS_PER_BATCH):
            batch = plane[first_variant : first_variant + _VARIANTS_PER_BATCH]
            for variant in range(len(batch)):
                store(totals, variant, broadcast_scalar(0))
            for word in range(word_count):
                _tabulate_subset_sums(vectors, row_by_bit[word], subset_sums)
                for variant in range(len(batch)):
                    bits = batch[variant, word]
                    if bits:
                        even_sum = load(totals, variant)
                        odd_sum = broadcast_scalar(0)
                        for nibble in range(0, 16, 2):
                            even_sum += load(subset_sums, _get_subset_index(bits, nibble))
                            odd_sum += load(subset_sums, _get_subset_index(bits, nibble + 1))
                        store(totals, variant, even_sum + odd_sum)
            for lane in range(len(vectors)):
                for variant in range(len(batch)):
                    sums[first_vector + lane, first_variant + variant] = totals[variant, lane]
    return sums


@inlined
def _get_subset_index(bits: np.uint64, nibble: int) -> int:
    return 16 * nibble + int(bits >> np.uint64(4 * nibble) & np.uint64(15))


@inlined
def _tabulate_subset_sums(vectors: Floats, row_by_bit: Indices, subset_sums: Floats) -> None:
    """Write the sums of `vectors` over all 16 subsets of the samples in each of 16 nibbles."""
    for bit in range(64):
        singleton = 16 * (bit >> 2) + (1 << (bit & 3))
        store(subset_sums, singleton, broadcast_scalar(0))
        if row_by_bit[bit] >= 0:
            for lane in range(len(vectors)):
                subset_sums[singleton, lane] = vectors[lane, np.uintp(row_by_bit[bit])]
    for offset in range(0, 256, 16):
        store(subset_sums, offset, broadcast_scalar(0))
        for top_bit in (2, 4, 8):
            top_value = load(subset_sums, offset + top_bit)
            for lower_bits in range(1, top_bit):
                total = load(subset_sums, offset + lower_bits) + top_value
                store(subset_sums, offset + top_bit + lower_bits, total)
