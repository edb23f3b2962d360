package config

// mistake is a broken rule, found by a type's check method. The decoder adds the position.
type mistake struct {
	// key is the yaml key at fault, or "" for the whole mapping.
	key     string
	message string
}
