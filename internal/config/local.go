package config

// Sandbox describes throwaway machines in namespaces on this computer.
type Sandbox struct {
	Image string `yaml:"image" path:"file" doc:"An archive that bake made of a sandbox."`
}

// QEMU describes virtual machines on this computer.
type QEMU struct {
	Image    string `yaml:"image" required:"true" doc:"A disk image: a path, or a URL with a checksum."`
	Checksum string `yaml:"checksum" doc:"sha256:HEX or sha512:HEX of the image."`
	Kernel   string `yaml:"kernel" path:"file" doc:"A kernel to boot, for a disk without a boot loader."`
	Initrd   string `yaml:"initrd" path:"file" doc:"That kernel's initrd."`
	Append   string `yaml:"append" doc:"That kernel's command line."`
	Arch     string `yaml:"arch" enum:"x86_64,aarch64" doc:"The guest's architecture. The default is this computer's."`
	Firmware string `yaml:"firmware" path:"file" doc:"UEFI firmware, for an image that needs it."`
	CPUs     int    `yaml:"cpus" default:"2" doc:"Virtual CPUs."`
	Memory   string `yaml:"memory" default:"2G" doc:"Memory, such as 512M or 4G."`
	DiskSize string `yaml:"disk_size" doc:"Grow the disk to this size, such as 20G."`
	Accel    string `yaml:"accel" enum:"auto,kvm,hvf,whpx,tcg" default:"auto" doc:"The accelerator. tcg is software emulation."`
	Isolated bool   `yaml:"isolated" doc:"Cut the guest off from every network. Forwarded ports still work."`
	Ports    List   `yaml:"ports" doc:"Guest ports to forward on loopback, as GUEST or HOST:GUEST."`
}
