#!/bin/sh
# npx starts a server through this script. It has put the node_modules/.bin of the current folder, and
# of each one above, on PATH. They are taken out again, so that a project cannot stand in for node.
if [ "$npm_lifecycle_event" = npx ]; then
	cd -P . || exit
	folder=${PWD%/} rest=:$PATH:
	while :; do
		added=:$folder/node_modules/.bin:
		case $rest in *"$added"*) rest=${rest%%"$added"*}:${rest#*"$added"} ;; esac
		[ "$folder" ] || break
		folder=${folder%/*}
	done
	rest=${rest#:}
	export PATH="${rest%:}" npm_config_script_shell=" "
fi
exec /bin/sh "$@"
