package config

import "encoding/json"

// Value is free-form data for another tool. At most one field is set; none is null.
type Value struct {
	Text *Text
	// Scalar is the JSON of a number or a boolean.
	Scalar json.RawMessage
	List   []Value
	Map    map[string]Value
}

// JSON renders the value's texts and encodes the whole.
func (v Value) JSON(scope Scope) (json.RawMessage, error) {
	var err error
	switch {
	case v.Text != nil:
		text, err := v.Text.Render(scope)
		if err != nil {
			return nil, err
		}
		return json.Marshal(text)
	case v.List != nil:
		items := make([]json.RawMessage, len(v.List))
		for i, item := range v.List {
			if items[i], err = item.JSON(scope); err != nil {
				return nil, err
			}
		}
		return json.Marshal(items)
	case v.Map != nil:
		items := make(map[string]json.RawMessage, len(v.Map))
		for key, item := range v.Map {
			if items[key], err = item.JSON(scope); err != nil {
				return nil, err
			}
		}
		return json.Marshal(items)
	case v.Scalar != nil:
		return v.Scalar, nil
	}
	return json.RawMessage("null"), nil
}
