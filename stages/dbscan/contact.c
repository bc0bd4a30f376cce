/* Divides and conquers: each side keeps only its points near the other's box, and the wider is halved. */
#include "stages/dbscan/contact.h"

#include <stdlib.h>

#define FEW_PAIRS 128

/* The search reorders a group's positions, but never changes which they are. */
struct group {
    uint32_t *positions;
    int64_t count;
    struct box box;
};

static void move_to_end_of(struct group *group, uint32_t *position, const struct box *point)
{
    uint32_t displaced = group->positions[group->count];
    group->positions[group->count++] = *position;
    *position = displaced;
    box_add(&group->box, point);
}

/* Moves the points within eps of a box to the front, and gives them as a group. */
static struct group select_near(const struct grid *grid, struct group group, const struct box *box)
{
    struct group near = {group.positions, 0, BOX_EMPTY};
    for (int64_t i = 0; i < group.count; i++) {
        struct box point = grid_point(grid, group.positions[i]);
        if (box_gap(&point, box) <= grid->reach)
            move_to_end_of(&near, &group.positions[i], &point);
    }
    return near;
}

/* Moves the points in the lower half of an axis to the front, and gives them. Some are always left. */
static struct group select_lower(const struct grid *grid, struct group group, int axis)
{
    double low = group.box.low[axis], high = group.box.high[axis], middle = low + (high - low) / 2;
    struct group lower = {group.positions, 0, BOX_EMPTY};
    for (int64_t i = 0; i < group.count; i++) {
        struct box point = grid_point(grid, group.positions[i]);
        if (point.low[axis] <= middle && point.low[axis] < high)
            move_to_end_of(&lower, &group.positions[i], &point);
    }
    return lower;
}

static double widest_side(const struct box *box, int *widest)
{
    *widest = 0;
    for (int axis = 1; axis < SPACE_AXES; axis++)
        if (box->high[axis] - box->low[axis] > box->high[*widest] - box->low[*widest])
            *widest = axis;
    return box->high[*widest] - box->low[*widest];
}

static bool any_pair_touches(const struct grid *grid, struct group a, struct group b)
{
    for (int64_t i = 0; i < a.count; i++) {
        struct box point = grid_point(grid, a.positions[i]);
        if (select_near(grid, b, &point).count)
            return true;
    }
    return false;
}

/* The box of `a` may be wider than its points. */
static bool groups_touch(const struct grid *grid, struct group a, struct group b)
{
    a = select_near(grid, a, &b.box);
    if (!a.count)
        return false;
    b = select_near(grid, b, &a.box);
    if (a.count * b.count <= FEW_PAIRS)
        return any_pair_touches(grid, a, b);
    int a_axis, b_axis;
    double a_side = widest_side(&a.box, &a_axis), b_side = widest_side(&b.box, &b_axis);
    if (a_side == 0)
        return true;
    struct group wide = a_side > b_side ? a : b, narrow = a_side > b_side ? b : a;
    struct group lower = select_lower(grid, wide, a_side > b_side ? a_axis : b_axis);
    struct group upper = {wide.positions + lower.count, wide.count - lower.count, wide.box};
    return groups_touch(grid, lower, narrow) || groups_touch(grid, upper, narrow);
}

static struct group core_points(const struct grid *grid, struct forest forest, struct span cell,
                                uint32_t *room)
{
    struct group group = {room, 0, BOX_EMPTY};
    for (uint32_t position = cell.first; position < cell.end; position++)
        if (forest_is_core(forest, position)) {
            struct box point = grid_point(grid, position);
            box_add(&group.box, &point);
            room[group.count++] = position;
        }
    return group;
}

enum contact contact_find(const struct grid *grid, struct forest forest, struct span a, struct span b)
{
    uint32_t *room = malloc(((size_t)a.end - a.first + b.end - b.first) * sizeof *room);
    if (!room)
        return CONTACT_NO_MEMORY;
    struct group first = core_points(grid, forest, a, room);
    bool touching = groups_touch(grid, first, core_points(grid, forest, b, room + first.count));
    free(room);
    return touching ? CONTACT_TOUCHING : CONTACT_APART;
}
