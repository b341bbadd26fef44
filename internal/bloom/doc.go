// Package bloom is a blocked Bloom filter that any number of goroutines can
// read and add to without a lock. All the bits of a key lie in one cache line,
// so a lookup costs about one cache miss.
//
// # Stored format
//
// Instances exchange filters, so what follows must not change: a reader that
// looked at other bits than the writer set would hide keys.
//
// A filter is [Layout].Blocks blocks of 64 bytes. A key's hash h is the 64-bit
// XXH3 of its bytes, with no seed. With m = 0xf1357aea2e62a9c5, the key sets
// these bits:
//
//	block  = floor(h * Blocks / 2^64)
//	bit(i) = floor((h * m^i mod 2^64) / 2^55)    for i = 1 to Probes
//
// Bit b of a block is the bit of value 1<<(b%8) in its byte b/8. The blocks, in
// order, are cut into chunks of [ChunkBytes]; the last chunk may be shorter.
//
// The block uses up at most 26 bits of the hash. Each multiplication carries
// the remaining ones into the top nine, so the keys of one block get unrelated
// patterns. Double hashing would allow only 2^17 patterns in a block, and keys
// that share one would by themselves exceed a rate of 0.0001.
//
// The layout that [New] picks is not part of the format. Store it beside the
// chunks and hand it to [Empty].
package bloom
