package packer

import (
	"cmp"
	"path"
	"strings"

	"github.com/muster/muster/internal/importer/draft"
)

func (s *section) qemu(group, image draft.Map) {
	vm := group.Map("qemu")
	s.origins[vm.Node] = s.at
	if !s.flag("disk_image") {
		s.refuse(s.where("disk_image"), "muster boots disk images and runs no installer from an ISO, so the qemu builder needs disk_image = true")
	}
	s.qemuImage(vm)
	vm.Bare("cpus", "1")
	s.carryNumber(vm, "cpus", "cpus")
	s.put(vm, "memory", "memory", s.megabytes(cmp.Or(s.text("memory"), "512")))
	if size := s.megabytes(cmp.Or(s.text("disk_size"), "40G")); !s.flag("skip_resize_disk") {
		s.put(vm, "disk_size", "disk_size", size)
	}
	vm.Text("accel", s.choose("accelerator", map[string]string{"kvm": "kvm", "hvf": "hvf", "whpx": "whpx", "tcg": "tcg", "none": "tcg"}))
	if binary := path.Base(s.fixed("qemu_binary")); strings.HasPrefix(binary, "qemu-system-") {
		s.put(vm, "arch", "qemu_binary", strings.TrimPrefix(binary, "qemu-system-"))
	}
	s.carryPath(vm, "firmware", "firmware")
	s.carryPath(vm, "firmware", "efi_firmware_code")
	if s.flag("efi_boot") && vm.Get("firmware") == nil {
		s.refuse(s.where("efi_boot"), "efi_boot needs efi_firmware_code, for muster to find the firmware")
	}
	s.qemuArguments(vm)
	s.qemuSeed(group)

	s.choose("format", map[string]string{"qcow2": ""})
	s.put(image, "name", "vm_name", cmp.Or(s.text("vm_name"), "packer-"+s.buildName))
	s.put(image, "dir", "output_directory", s.output("output_directory", cmp.Or(s.text("output_directory"), "output-"+s.buildName)))
	s.needless("muster shuts the machine down by itself", "shutdown_command", "shutdown_timeout")
	s.needless("muster shows the console in muster logs, and types nothing", "boot_wait", "display", "use_default_display", "vnc_bind_address", "vnc_port_min", "vnc_port_max")
	s.needless("muster picks the virtual hardware and the ports", "disk_interface", "net_device", "machine_type", "cpu_model", "disk_cache", "disk_discard",
		"disk_detect_zeroes", "efi_firmware_vars", "host_port_min", "host_port_max", "ssh_host_port_min", "ssh_host_port_max")
	s.needless("muster writes a whole qcow2 file in its own way", "disk_compression", "skip_compaction", "use_backing_file", "iso_target_path", "iso_target_extension")
	s.skip("headless")
	s.unsupported("muster neither types at the console nor serves files to an installer", "boot_command", "boot_steps", "http_directory", "http_content")
}

// megabytes adds the unit that Packer assumes for a bare number.
func (s *section) megabytes(size string) string {
	if today := s.peek(size); strings.Trim(today, "0123456789") == "" || strings.Contains(today, mark) {
		return size + "M"
	}
	return size
}

func (s *section) qemuImage(vm draft.Map) {
	urls := s.list("iso_url", "iso_urls")
	if len(urls) == 0 {
		s.need("iso_url")
		return
	}
	if len(urls) > 1 {
		s.note(s.where("iso_urls"), "only the last of iso_urls is kept: muster caches a download by itself")
	}
	url := strings.TrimPrefix(urls[len(urls)-1], "file://")
	if !strings.Contains(s.peek(url), "://") {
		url, _ = s.locate("iso_url", url)
	}
	s.put(vm, "image", "iso_url", url)

	checksum, kind := s.text("iso_checksum"), s.fixed("iso_checksum_type")
	switch today := s.peek(checksum); {
	case today == "none" || today == "" || kind == "none":
	case strings.HasPrefix(today, "sha256:") || strings.HasPrefix(today, "sha512:") || strings.Contains(today, mark):
		s.put(vm, "checksum", "iso_checksum", checksum)
	case strings.HasPrefix(today, "file:http") && strings.HasPrefix(checksum, "file:"):
		s.put(vm, "checksum", "iso_checksum", strings.TrimPrefix(checksum, "file:"))
	case len(today) == 64 && !strings.Contains(today, ":"):
		s.put(vm, "checksum", "iso_checksum", "sha256:"+checksum)
	case len(today) == 128 && !strings.Contains(today, ":"):
		s.put(vm, "checksum", "iso_checksum", "sha512:"+checksum)
	default:
		s.unsupported("give sha256:HEX, sha512:HEX, or file: and the URL of a list of sums", "iso_checksum")
	}
}

func (s *section) qemuArguments(vm draft.Map) {
	for _, entry := range s.entries("qemuargs") {
		words := []string{"", ""}
		for i, item := range entry.items {
			words[min(i, 1)] += s.scalar("qemuargs", item)
		}
		switch option := s.fix(entry.at, words[0]); option {
		case "-m":
			s.putAt(vm, "memory", entry.at, s.megabytes(words[1]))
		case "-smp":
			s.putAt(vm, "cpus", entry.at, strings.TrimPrefix(words[1], "cpus="))
			vm.Get("cpus").Tag = ""
		case "-serial", "-display", "-nographic", "-cpu":
			s.note(entry.at, "%s is left out of qemuargs: muster sets it by itself", option)
		default:
			s.refuse(entry.at, "%s in qemuargs cannot be carried over; cloud-init's user-data can go in cd_files or cd_content", option)
		}
	}
}

// qemuSeed takes the user data from a CD that is cloud-init's seed. muster makes the rest of the seed.
func (s *section) qemuSeed(group draft.Map) {
	files := s.pairs("cd_content", "")
	inline := len(files)
	for _, file := range s.list("cd_files") {
		files = append(files, pair{path.Base(s.peek(file)), file, s.where("cd_files")})
	}
	isSeed := strings.EqualFold(s.fixed("cd_label"), "cidata")
	for i, file := range files {
		switch {
		case isSeed && file.key == "user-data" && i < inline:
			s.userData(group, "user_data", "cd_content", file.text)
		case isSeed && file.key == "user-data":
			written, _ := s.locate("cd_files", file.text)
			s.put(group, "user_data", "cd_files", written)
		case isSeed && file.key == "meta-data":
			s.note(file.at, "meta-data is left out: muster writes its own")
		default:
			s.refuse(file.at, "%s cannot be carried over: of a CD muster takes only user-data, named in full, under cd_label cidata", file.key)
		}
	}
}
