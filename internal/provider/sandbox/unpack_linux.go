package sandbox

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// unpackImage goes through os.Root, so that no name or link in the archive can lead out of dir.
func unpackImage(file, dir string, keepOwners bool) error {
	in, err := os.Open(file)
	if err != nil {
		return err
	}
	defer in.Close()
	unzipped, err := gzip.NewReader(in)
	if err != nil {
		return err
	}
	disk, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer disk.Close()

	archive := tar.NewReader(unzipped)
	var dirs []*tar.Header
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		header.Name = path.Clean(header.Name)
		if err := unpackEntry(disk, header, archive); err != nil {
			return fmt.Errorf("%q: %w", header.Name, err)
		}
		// A folder gets its mode and time once it is full.
		if header.Typeflag == tar.TypeDir {
			dirs = append(dirs, header)
		} else if err := restoreAttributes(disk, header, keepOwners); err != nil {
			return err
		}
	}
	for _, header := range slices.Backward(dirs) {
		if err := restoreAttributes(disk, header, keepOwners); err != nil {
			return err
		}
	}
	// The checksum comes after the archive's end.
	_, err = io.Copy(io.Discard, unzipped)
	return err
}

func unpackEntry(disk *os.Root, header *tar.Header, content io.Reader) error {
	switch name := header.Name; {
	case header.Typeflag == tar.TypeDir:
		if err := disk.MkdirAll(name, 0o700); err != nil || header.PAXRecords[opaqueRecord] != "y" {
			return err
		}
		return inDir(disk, name, func(fd int) error { return unix.Fsetxattr(fd, opaqueAttribute, []byte("y"), 0) })
	case header.Typeflag == tar.TypeReg:
		file, err := disk.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close())
	case header.Typeflag == tar.TypeSymlink:
		return disk.Symlink(header.Linkname, name)
	case header.Typeflag == tar.TypeLink:
		return disk.Link(header.Linkname, name)
	case header.Typeflag == tar.TypeFifo:
		return inDir(disk, path.Dir(name), func(fd int) error { return unix.Mknodat(fd, path.Base(name), unix.S_IFIFO, 0) })
	case header.Typeflag == tar.TypeChar && header.Devmajor == 0 && header.Devminor == 0:
		return inDir(disk, path.Dir(name), func(fd int) error { return unix.Mknodat(fd, path.Base(name), unix.S_IFCHR, 0) })
	}
	return errors.New("a sandbox cannot hold this type of file")
}

func inDir(disk *os.Root, name string, do func(fd int) error) error {
	dir, err := disk.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return do(int(dir.Fd()))
}

func restoreAttributes(disk *os.Root, header *tar.Header, keepOwners bool) error {
	if header.Typeflag == tar.TypeChar || header.Typeflag == tar.TypeLink {
		return nil
	}
	if keepOwners {
		if err := disk.Lchown(header.Name, header.Uid, header.Gid); err != nil {
			return err
		}
	}
	if header.Typeflag == tar.TypeSymlink {
		return nil
	}
	return errors.Join(disk.Chmod(header.Name, header.FileInfo().Mode()&^os.ModeType), disk.Chtimes(header.Name, header.ModTime, header.ModTime))
}
