package qemu

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const sectorSize = 2048

// The sectors of a seed, after the sixteen that ISO 9660 leaves empty.
const (
	volumeSector = 16 + iota
	terminatorSector
	littlePathSector
	bigPathSector
	rootSector
	firstFileSector
)

// seed returns a NoCloud disk: an ISO 9660 volume labelled cidata, with two files. It needs none of
// the format's extensions, as Linux shows these names in lower case and without their versions.
func seed(metaData, userData []byte) []byte {
	image := make([]byte, firstFileSector*sectorSize)
	self := directoryRecord("\x00", rootSector, sectorSize, true)
	root := slices.Concat(self, directoryRecord("\x01", rootSector, sectorSize, true))
	for _, file := range []struct {
		name    string
		content []byte
	}{{"META-DATA.;1", metaData}, {"USER-DATA.;1", userData}} {
		root = append(root, directoryRecord(file.name, len(image)/sectorSize, len(file.content), false)...)
		image = append(image, file.content...)
		image = append(image, make([]byte, sectorSize-len(image)%sectorSize)...)
	}
	// Programs that probe a disk read further than so small a volume would reach.
	image = append(image, make([]byte, 150*sectorSize)...)

	sector := func(number int) []byte { return image[number*sectorSize:][:sectorSize] }
	copy(sector(rootSector), root)
	copy(sector(terminatorSector), "\xffCD001\x01")
	const pathTableSize = 10
	copy(sector(littlePathSector), []byte{1, 0, rootSector, 0, 0, 0, 1, 0})
	copy(sector(bigPathSector), []byte{1, 0, 0, 0, 0, rootSector, 0, 1})

	volume := sector(volumeSector)
	copy(volume, "\x01CD001\x01")
	copy(volume[8:72], bytes.Repeat([]byte(" "), sectorSize))
	copy(volume[40:], "cidata")
	copy(volume[80:], bothEndian32(len(image)/sectorSize))
	copy(volume[120:], slices.Concat(bothEndian16(1), bothEndian16(1), bothEndian16(sectorSize), bothEndian32(pathTableSize)))
	binary.LittleEndian.PutUint32(volume[140:], littlePathSector)
	binary.BigEndian.PutUint32(volume[148:], bigPathSector)
	copy(volume[156:], self)
	copy(volume[190:813], bytes.Repeat([]byte(" "), sectorSize))
	const noDate, structureVersion = "0000000000000000\x00", "\x01"
	copy(volume[813:], noDate+noDate+noDate+noDate+structureVersion)
	return image
}

func directoryRecord(name string, sector, size int, isDir bool) []byte {
	var flags byte
	if isDir {
		flags = 2
	}
	epoch := []byte{70, 1, 1, 0, 0, 0, 0}
	record := slices.Concat([]byte{0, 0}, bothEndian32(sector), bothEndian32(size), epoch,
		[]byte{flags, 0, 0}, bothEndian16(1), []byte{byte(len(name))}, []byte(name))
	record = append(record, make([]byte, len(record)%2)...)
	record[0] = byte(len(record))
	return record
}

func bothEndian16(n uint16) []byte {
	return binary.BigEndian.AppendUint16(binary.LittleEndian.AppendUint16(nil, n), n)
}

func bothEndian32(n int) []byte {
	return binary.BigEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(n)), uint32(n))
}
