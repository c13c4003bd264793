// Package sql embeds the migrations and the fixed queries.
package sql

import "embed"

// Migrations build the loader schema, in goose's format.
//
//go:embed migrations/*.sql
var Migrations embed.FS

// Relation describes the relation $1 as one JSON object.
//
//go:embed queries/relation.sql
var Relation string

// Partitions lists the partitions of $1.
//
//go:embed queries/partitions.sql
var Partitions string
