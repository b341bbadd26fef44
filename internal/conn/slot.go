package conn

import "strings"

// Slots is the number of slots in a Cluster.
const Slots = 16384

// crcTable is that of CRC-16/XMODEM, which the Cluster specification names.
var crcTable = func() (table [256]uint16) {
	const polynomial = 0x1021
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*polynomial
		}
		table[i] = crc
	}
	return table
}()

// Slot returns a key's Cluster slot. go-redis does not export its own.
func Slot(key string) int {
	if _, rest, ok := strings.Cut(key, "{"); ok {
		if end := strings.IndexByte(rest, '}'); end > 0 {
			key = rest[:end]
		}
	}
	var crc uint16
	for i := range len(key) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^key[i]]
	}
	return int(crc % Slots)
}
