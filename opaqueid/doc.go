// Package opaqueid turns integer ids into tokens that cannot be guessed, and
// back.
//
// Whoever sees /products/42 can ask for a million ids that do not exist, and each
// one misses the cache. Publish /products/YWCDooSd8nNyV4OPg_yUow instead: tokens
// show neither the id nor its order, and [Codec.Decode] rejects a forged or
// altered one with no I/O. The database and the cache keep their integer keys.
//
//	products, err := opaqueid.New("product", os.Getenv("ID_KEY"))
//	token := products.Encode(42)
//	id, err := products.Decode(token)
//
// A key is 64 random hex digits, from [GenerateKey] or "openssl rand -hex 32".
// Keep it secret, give every instance the same one, and back it up: without it,
// no published token can be decoded.
//
// # Rotating keys
//
// The first key given to [New] encodes, and all of them decode. To replace a key
// while instances of two deploys run side by side:
//
//  1. Deploy New(scope, old, next), so that every instance can read the new
//     tokens before any instance issues one.
//  2. Deploy New(scope, next, old).
//  3. Deploy New(scope, next) once the old tokens may stop working.
//
// An id has exactly one token for each key. While there are several keys, compare
// decoded ids, not tokens.
//
// # Construction
//
// Each key gives an AES-256 key by HKDF-SHA-256, with the key's 32 bytes as the
// secret, no salt, and "levee opaqueid v1:" followed by the scope as the info.
// Eight zero bytes and then the id, big-endian in two's complement, make one AES
// block. The token is that block, encrypted, in unpadded URL-safe base64. This
// format is stable.
//
// Decode accepts only the spelling that Encode writes. It decrypts with each key
// in turn and looks for the zero bytes. A block that was not made with a key
// decrypts to a random one, so it passes with a chance of 2^-64 for each key, and
// at most 2^-60 for a ring of [MaxKeys].
//
// # What it does not protect against
//
//   - A token is not a permission. Whoever has seen one can use it, so check
//     access as you would with a plain id.
//   - A token does not expire and cannot be revoked by itself. That of a deleted
//     row still decodes.
//   - An id has the same token for every user, so an observer can tell that two
//     links lead to the same row.
//   - Whoever holds a key can read and make its tokens, in every scope, until the
//     key leaves the ring. So can the callers of an endpoint that encodes or
//     decodes any value they choose.
//   - [New] refuses obvious patterns, but cannot know whether a key is secret or
//     was made from a password. Never use a key from an example.
package opaqueid
