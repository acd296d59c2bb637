# bash completion for gpujobctl. The options and their choices come from the command's own help.

_gpujobctl_choices() {
    local option=$1 command=$2 help
    [[ $option == --* ]] && help=$(gpujobctl $command --help) || return
    [[ $help =~ "$option "([A-Z]+) && $help =~ $'\n'"${BASH_REMATCH[1]} is one of: "([^$'\n']*) ]] &&
        grep -oE '[a-z][a-z0-9]*' <<<"${BASH_REMATCH[1]}"
}

_gpujobctl_buffers() {
    gpujobctl buffer list --timeout 1 2>/dev/null | sed -n "2,\$s|^\([[:alnum:]_./-]*\) .*|$1\1|p"
}

_gpujobctl() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local command='' word choices
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        case $command/$word in
        /submit | /compare | /buffer | /status | /batch) command=$word ;;
        submit/convert | submit/fill | submit/reduce | submit/atomic) command+=" $word" ;;
        buffer/create | buffer/list | buffer/accept | buffer/remove) command+=" $word" ;;
        esac
    done
    choices=$(_gpujobctl_choices "$previous" "$command")
    if [[ -z $choices ]]; then
        case $command/$current in
        */-*) choices=$(gpujobctl $command --help | grep -oE -- '--[a-z][a-z-]+' | sort -u) ;;
        /*) choices='submit compare buffer status batch' ;;
        submit/*) choices='convert fill reduce atomic' ;;
        buffer/*) choices='create list accept remove' ;;
        'buffer accept'/* | 'buffer remove'/*) choices=$(_gpujobctl_buffers) ;;
        */@*) choices=$(_gpujobctl_buffers @) ;;
        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}

complete -o default -F _gpujobctl gpujobctl
