// Package table reads a table's definition from the catalog into plain values.
package table
