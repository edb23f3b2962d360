// Package filesum hashes files on this computer, and a large one only once however many hosts and
// steps ask for it.
package filesum

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"sync"
	"time"
)

const (
	// worthKeeping is the size from which hashing costs more than remembering.
	worthKeeping = 64 << 10
	// clockTick is how coarse a file's time may be. A file that is younger could change without showing it.
	clockTick = 20 * time.Millisecond
)

type version struct {
	path           string
	size, modified int64
}

var (
	mu   sync.Mutex
	sums = map[version]func() (string, error){}

	buffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}
)

// Of returns a file's SHA-256 in hex.
func Of(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	compute := func() (string, error) { return Read(file) }
	if info.Size() < worthKeeping || time.Since(info.ModTime()) < clockTick {
		return compute()
	}
	key := version{path, info.Size(), info.ModTime().UnixNano()}
	mu.Lock()
	if sums[key] == nil {
		sums[key] = sync.OnceValues(compute)
	}
	remembered := sums[key]
	mu.Unlock()
	sum, err := remembered()
	if err != nil {
		mu.Lock()
		defer mu.Unlock()
		delete(sums, key)
	}
	return sum, err
}

// Read returns the SHA-256 of all that r gives, in hex.
func Read(r io.Reader) (string, error) {
	buffer := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buffer)
	hash := sha256.New()
	// A file's own WriteTo would make a buffer each time.
	_, err := io.CopyBuffer(hash, struct{ io.Reader }{r}, buffer[:])
	return hex.EncodeToString(hash.Sum(nil)), err
}
