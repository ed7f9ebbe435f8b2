package engine

import (
	"fmt"
	"html"
	"strings"
)

// User is a login without a password, with a profile of its own.
type User struct {
	Name     string
	Settings []string          // as name=value
	Constant []string          // the names of settings that it cannot change
	Grants   []string          // such as "SELECT(id) ON default.t"; without any, it may do everything
	Policies map[string]string // the condition on rows, by table of the default database
}

// Users returns an element for Start that gives the server these users beside "default".
func Users(users ...User) string {
	var profiles, logins strings.Builder
	for _, user := range append([]User{{Name: "default"}}, users...) {
		profiles.WriteString(element(user.Name, user.profile()))
		logins.WriteString(element(user.Name, user.login()))
	}
	return element("users_config", configName) +
		element("profiles", profiles.String()) + element("users", logins.String())
}

func (u User) profile() string {
	var settings, constraints string
	for _, setting := range u.Settings {
		name, value, _ := strings.Cut(setting, "=")
		settings += element(name, html.EscapeString(value))
	}
	for _, name := range u.Constant {
		constraints += element(name, "<readonly/>")
	}
	return settings + element("constraints", constraints)
}

func (u User) login() string {
	login := "<password/>" + element("profile", u.Name)
	var grants, policies string
	for _, grant := range u.Grants {
		grants += element("query", html.EscapeString("GRANT "+grant))
	}
	for table, condition := range u.Policies {
		policies += element(table, element("filter", html.EscapeString(condition)))
	}
	if grants != "" {
		login += element("grants", grants)
	}
	if policies != "" {
		login += element("databases", element("default", policies))
	}
	return login
}

func element(name, content string) string { return fmt.Sprintf("<%s>%s</%[1]s>", name, content) }
