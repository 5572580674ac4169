# Runs $2 in what seems to be the shell of the call before: with its directory, and if $1 is
# `session` with its exported variables and functions. They are kept in a file, so the tracer sees
# which calls depend on them. The file is written only when they change.
_runahead_keeps=$1 _runahead_command=$2 _runahead_file=/tmp/.runahead-shell
set --
_runahead_describe() {
    printf '[[ $PWD == %q ]] || cd -- %q\n' "$PWD" "$PWD"
    [[ $_runahead_keeps == session ]] || return 0
    echo 'unset $(compgen -e)'
    export -p
    declare -f
}
[[ -e $_runahead_file ]] && . "$_runahead_file" 2>/dev/null
_runahead_before=$(_runahead_describe)
eval "$_runahead_command"
_runahead_status=$?
{ set +eux; } 2>/dev/null
_runahead_after=$(_runahead_describe)
[[ $_runahead_after == "$_runahead_before" ]] || printf '%s\n' "$_runahead_after" >|"$_runahead_file"
exit "$_runahead_status"
