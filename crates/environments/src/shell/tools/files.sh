# The file tools. They need bash, coreutils, find and grep, which any image of a task has.
export LC_ALL=C
declare -A edited
removed=()

fail() { printf '%s\n' "$1"; exit 1; }

# show PATH FIRST LAST
show() {
    [[ -d $1 ]] && { list "$1" 2; return; }
    [[ -f $1 ]] || fail "$1 does not exist"
    cat -n -- "$1" | tail -n "+$2" | head -n "$(($3 < $2 ? 0 : $3 - $2 + 1))"
}

# list FOLDER DEPTH
list() {
    [[ -d $1 ]] || fail "$1 is no folder"
    find -H "$1" -mindepth 1 -maxdepth "$2" -name '.*' -prune -o -print | sort
}

# matching PATH REGEX: the files whose path below PATH matches, each followed by a NUL
matching() {
    [[ -d $1 ]] || { printf '%s\0' "$1"; return; }
    find -H "$1" -name .git -prune -o -type f -printf '%P\0' | grep -zP -e "$2" | sort -z |
        while IFS= read -r -d '' file; do printf '%s\0' "${1%/}/$file"; done
}

# glob PATH REGEX
glob() {
    [[ -d $1 ]] || fail "$1 is no folder"
    matching "$1" "$2" | tr '\0' '\n'
}

# search PATH REGEX LINES GREP_ARGUMENTS...
search() {
    [[ -e $1 ]] || fail "$1 does not exist"
    env LC_ALL=C.UTF-8 grep -P "${@:4}" </dev/null >/dev/null || (($? == 1)) || exit 1
    matching "$1" "$2" | xargs -0 -r env LC_ALL=C.UTF-8 grep -IHP "${@:4}" -- | tr '\0' '\n' | head -n "$3"
}

# An edit works on `rest`, and moves what it is done with to `text`. Nothing is written before `save`.
begin() { path=$1 text='' rest=${2-}; }

load() {
    begin "$1" "${edited[$1]-}"
    [[ ${edited[$1]+set} ]] && return
    [[ -f $1 && -r $1 ]] || fail "$1 does not exist, or cannot be read"
    if IFS= read -r -d '' rest <"$1"; then fail "$1 is no text file"; fi
}

# replace OLD NEW one|all
replace() {
    local others=${rest//"$1"}
    local count=$(((${#rest} - ${#others}) / ${#1}))
    ((count > 0)) || fail "$path does not hold the text to replace"
    [[ $count == 1 || $3 == all ]] || fail "$path holds the text to replace $count times"
    rest=${rest//"$1"/"$2"}
}

# insert AFTER_LINE TEXT
insert() {
    local lines
    mapfile lines < <(printf %s "$rest")
    (($1 <= ${#lines[@]})) || fail "$path has only ${#lines[@]} lines"
    printf -v text %s "${lines[@]:0:$1}"
    printf -v rest %s "${lines[@]:$1}"
    [[ -z $text || $text == *$'\n' ]] || text+=$'\n'
    text+=${2%$'\n'}$'\n'
}

# find_next TEXT: sets `at` to the offset of the next TEXT in a newline followed by `rest`
find_next() {
    # `${rest%%"$1"*}` would take quadratic time.
    local lines=$'\n'$rest before=$'^[^\1]*'
    local marked=${lines/"$1"/$'\1'}
    [[ $marked != "$lines" && $rest != *$'\1'* ]] || fail "$path does not hold: $1"
    [[ $marked =~ $before ]]
    at=${#BASH_REMATCH}
}

# skip_to TEXT: passes the lines before the next one that ends in TEXT
skip_to() {
    find_next "$1"$'\n'
    at=$((at - 1))
    while ((at > 0)) && [[ ${rest:at-1:1} != $'\n' ]]; do at=$((at - 1)); done
    text+=${rest:0:at} rest=${rest:at}
}

# hunk OLD NEW: replaces the next whole lines that are OLD. Without OLD it appends.
hunk() {
    [[ -z $rest || $rest == *$'\n' ]] || rest+=$'\n'
    [[ $1 ]] || { rest+=$2; return; }
    find_next $'\n'"$1"
    text+=${rest:0:at}$2 rest=${rest:at+${#1}}
}

# keep [PATH]
keep() { edited[${1:-$path}]=$text$rest; }

remove() {
    [[ -f $1 ]] || fail "$1 does not exist"
    removed+=("$1")
}

save() {
    ((${#removed[@]} == 0)) || rm -- "${removed[@]}" || exit
    for path in "${!edited[@]}"; do
        [[ $path != ?*/* || -e $path ]] || mkdir -p -- "${path%/*}" || exit
        printf %s "${edited[$path]}" >"$path" || exit
        printf 'wrote %s\n' "$path"
    done
}
